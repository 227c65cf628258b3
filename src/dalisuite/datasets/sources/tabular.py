"""From rows to samples, for all formats with columns: lists, tables, Parquet and records."""

from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from dalisuite.common.text import some
from dalisuite.datasets.names import (
    column_key,
    group_column,
    names_ids,
    names_labels,
    names_quantity,
)
from dalisuite.datasets.places import Place
from dalisuite.datasets.samples import (
    BadSample,
    Group,
    ImageData,
    ImageField,
    NoLabel,
    Sample,
    Samples,
    Source,
    Unsized,
    image_files,
)
from dalisuite.datasets.signatures import starts_like_image
from dalisuite.datasets.sources import splits
from dalisuite.datasets.sources.columns import Columns
from dalisuite.datasets.sources.labels import chosen_names, class_name, comparable, marked
from dalisuite.datasets.sources.links import Links
from dalisuite.errors import InputError
from dalisuite.formats.findings import Finding, fault, warning

Record = dict[str, object]
Rows = Generator[tuple[str, Record | BadSample], None, None]
"""Each after its place in the file, such as `line 3`."""
Roles = dict[str, str | None]
"""The split that each value of a column, or each folder, declares."""


class Cell(NamedTuple):
    """The content of the image column."""

    data: bytes
    path: str

    @classmethod
    def of(cls, cell: object) -> "Cell":
        """Hugging Face has a struct of both."""
        data, path = (cell.get("bytes"), cell.get("path")) if isinstance(cell, dict) else [cell] * 2
        return cls(
            data if isinstance(data, bytes) else b"",
            str(path) if isinstance(path, (str, int)) else "",
        )


@dataclass
class Table:
    """What a format's reader knows of one file."""

    columns: Columns
    read: Callable[[set[str]], Rows]
    """The rows, with these columns at least."""
    image: str
    labels: list[str]
    """The columns that may hold the labels."""
    split_columns: list[str]
    """The columns that may declare splits."""
    links: Links | None = None
    """Finds the images that are named by their paths."""
    paths: str = ""
    """The column to read for those paths alone, if it is not all of `image`."""
    count: Callable[[], int] | None = None
    """For a file in which a pass over the rows would cost too much."""
    is_one_hot: bool = False
    """Whether `labels` are the classes."""
    declared: Mapping[str, list[str]] = field(default_factory=dict)
    """The class names of each column that has them. Its cells come as such names."""
    check_label: Callable[[str], BadSample | None] = lambda cell: None

    def __post_init__(self) -> None:
        columns, spec = self.columns, self.columns.spec
        self._file, self._spec = columns.file, spec
        self._where = {}
        for key, values in spec.where.items():
            name = columns.find(key)
            listed = values if isinstance(values, list) else [values]
            self._where[name] = chosen_names(listed, self.declared.get(name))
        self.label, self._unlabelled = "", None
        try:
            self.label = "" if self.is_one_hot else columns.label(self.labels)
        except InputError as error:  # a test split may come without labels
            self._unlabelled = error
        self._group = columns.find(spec.group_column) if spec.group_column else ""
        if not spec.group_key:
            self._group = group_column([name for name in columns.names if name != self.label])

    def sources(self) -> list[Source]:
        """One for each split that a column declares, or else the images' folders."""
        parts = None
        if self._where.keys().isdisjoint(self.split_columns):
            found = (self._by_column(name) for name in self.split_columns if name != self.label)
            parts = next(filter(None, found), None) or self._by_folder()
        return splits.noted(parts or [self._source()], *self._guessed_label())

    def _rows(self, *wanted: str) -> Rows:
        for place, row in self.read({*wanted, *self._where} - {""}):
            if isinstance(row, BadSample) or all(
                comparable(row.get(name)) in values for name, values in self._where.items()
            ):
                yield place, row

    def _cells(self, column: str, part: str = "") -> Iterator[object]:
        """`part` names the only field of a struct that is needed."""
        return (row.get(column) for _, row in self._rows(part or column) if isinstance(row, dict))

    def _paths(self) -> Iterator[str]:
        return (Cell.of(cell).path for cell in self._cells(self.image, self.paths))

    def _source(self, column: str = "", keeps: Callable[[object], bool] = lambda _: True) -> Source:
        """Of the rows whose cell in `column` it keeps."""

        def rows(*wanted: str) -> Rows:
            for place, row in self._rows(column, *wanted):
                if isinstance(row, BadSample) or keeps(row.get(column)):
                    yield place, row

        def samples() -> Samples:
            for place, row in rows(self.image, self.label, self._group):
                yield self._sample(f"{self._file.name} {place}", row)

        def files() -> Iterator[Place]:
            yield self._file
            # This spares the fingerprint a read of images that the file itself holds.
            if self.links and any(map(self.links.find, self._paths())):
                yield from image_files(samples())

        return Source(
            str(self._file),
            samples,
            files,
            self.count or (lambda: sum(1 for _ in rows())),
            self.declared.get(self.label),
            unlabelled=self._unlabelled,
            has_columns=True,
        )

    def _sample(self, origin: str, row: Record | BadSample) -> Sample:
        if isinstance(row, BadSample):
            return Sample(origin, row, row)
        data, path = Cell.of(row.get(self.image))
        image: ImageField
        if data:
            shown, image = self.links.shown(path) if self.links else "", _embedded(data, row)
        elif self.links:
            shown, image = self.links.follow(path)
        else:
            shown, image = "", BadSample("has no image in its feature {!r}", self.image)
        return Sample(
            f"{origin}: {shown}" if shown else origin,
            self._class_of(row),
            image,
            written="" if data else path,
            group=Group(_group_name(row.get(self._group)), self._group) if self._group else None,
        )

    def _class_of(self, row: Record) -> str | BadSample:
        if self.is_one_hot:
            return marked([row[name] for name in self.labels], self.labels)
        if isinstance(cell := row.get(self.label), str):
            if self.label in self.declared:
                return cell
            if problem := self.check_label(cell):
                return problem
        return class_name(cell)

    def _divided(self, column: str, name_of: Callable[[object], str], roles: Roles) -> list[Source]:
        """A source for each role. `name_of` gives a cell's key in `roles`."""

        def part(role: str | None) -> Source:
            source = self._source(column, lambda cell: roles.get(name_of(cell)) == role)
            names = some([name for name in roles if roles[name] == role], 3)
            return replace(source, name=f"{source.name} ({column}: {names})", split=role)

        return list(map(part, dict.fromkeys(roles.values())))

    def _by_column(self, column: str) -> list[Source] | None:
        """None unless this column declares splits."""
        values = sorted(set(map(comparable, self._cells(column))))
        roles = {value: splits.role_in(column, value) for value in values}
        named = set(roles.values()) - {None}
        if len(named) > 1:
            return self._divided(column, comparable, roles)
        if not (named or splits.surely_names_splits(column)):
            return None
        if len(values) == 1:
            return splits.tagged([self._source()], *roles.values())
        found = fault if self._spec.wants_own_split else warning
        merged = found(
            "merged-splits", "column", source=str(self._file), splits=some(values), column=column
        )
        return splits.noted([self._source()], merged)

    def _by_folder(self) -> list[Source] | None:
        """None unless the paths lead into folders such as `train` and `test`."""
        links, spec, name = self.links, self._spec, self._file.name
        # One of several tables that are named like splits has made a split of its own.
        if not links or spec.test or (splits.role_of(name) and not spec.train.endswith(name)):
            return None
        folders = dict.fromkeys(sorted(set(map(links.folder_of, self._paths()))))
        if not (roles := splits.by_folder(folders)):
            return None
        return self._divided(
            self.image, lambda cell: links.folder_of(Cell.of(cell).path), folders | roles
        )

    def _guessed_label(self) -> list[Finding]:
        """A column without a heading has a number for a name, and is no guess."""
        label = self.label
        is_marked = self._spec.label_key or names_labels(label) or label in self.declared
        if is_marked or not label or label.isdecimal():
            return []
        if names_ids(label) or names_quantity(label):
            return [fault("label-column", "unlikely", source=str(self._file), column=label)]
        return [warning("label-column", "only", source=str(self._file), column=label)]


def _group_name(cell: object) -> str:
    return "" if isinstance(class_name(cell), NoLabel) else comparable(cell)


def _embedded(data: bytes, row: Record) -> ImageData:
    """An image file, or bare pixels whose size other columns give."""
    if starts_like_image(data):
        return data
    numbers = {
        column_key(name).removeprefix("image"): cell
        for name, cell in row.items()
        if isinstance(cell, int) and cell > 0
    }
    if "height" in numbers and "width" in numbers:
        height, width = numbers["height"], numbers["width"]
        channels, rest = divmod(len(data), height * width)
        stated = numbers.get("depth") or numbers.get("channels")
        # Without a stated depth, four bytes a pixel could as well be one float.
        if not rest and channels in ((stated,) if stated in (1, 2, 3, 4) else (1, 3)):
            return np.frombuffer(data, np.uint8).reshape(height, width, channels)
    return Unsized(data)
