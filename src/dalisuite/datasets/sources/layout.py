"""Work out how a list or a table is laid out, from its first rows and the files that they name."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass

from dalisuite.datasets.names import (
    column_key,
    named_like_image,
    names_images,
    names_labels,
)
from dalisuite.datasets.places import Place
from dalisuite.datasets.sources import columns
from dalisuite.datasets.sources.labels import mark
from dalisuite.datasets.sources.links import Links
from dalisuite.datasets.sources.rows import (
    DIALECTS,
    Dialect,
    QuoteError,
    Row,
    label_first,
    path_first,
    words,
)
from dalisuite.datasets.sources.splits import role_of
from dalisuite.datasets.sources.text import Text
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError

_LINES_SAMPLED = 300
_LONGEST_SAMPLE = 10_000
_PIXELS = re.compile(r"(?:[\s,;\"][-+]?\d[\d.]*(?:e[-+]?\d+)?){60}")


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    first_line: int
    header: list[str] | None
    names: list[str]
    conditions: columns.Conditions
    image: int
    labels: list[int]
    """One column, several that are one-hot, or none."""
    unlabelled: InputError | None
    splits: dict[int, str]
    """The columns that may declare splits."""


def _likeness(cell: str, links: Links) -> int:
    """2 for a file that exists, 1 for a name like an image's, and otherwise 0."""
    return 2 if any(not file.is_dir() for file in links.find(cell)) else int(named_like_image(cell))


def _rows(dialect: Dialect, lines: list[str]) -> list[Row]:
    rows = []
    try:
        for row in dialect(lines):
            rows.append(row)
    except QuoteError as error:  # the sample may end inside a quote; the full read reports others
        line = error.args[0]
        unquoted = lines[line - 1][:_LONGEST_SAMPLE].replace('"', "")
        rows += [Row(line, row.cells) for row in dialect([unquoted])]
    return rows


def _fit(lines: list[str], links: Links) -> Dialect:
    """The dialect under which the lines best divide into an image and something else."""
    tried = {dialect: _rows(dialect, lines) for dialect in DIALECTS}
    links.settle(
        dict.fromkeys(cell for rows in tried.values() for row in rows for cell in row.cells)
    )

    def rating(dialect: Dialect) -> int:
        total = 0
        for row in tried[dialect]:
            likeness = max(_likeness(cell, links) for cell in row.cells)
            total += 2 * likeness + (likeness > 0 and len(row.cells) > 1)
        return total

    return max(tried, key=rating)


def find_layout(text: Text, links: Links, spec: DatasetSpec) -> Layout:
    lines = list(itertools.islice(text.lines(), _LINES_SAMPLED))
    dialect = _fit(lines, links)
    if dialect in (path_first, label_first) and _has_wide_header(lines, links, spec):
        dialect = words
    above, body = _divide(_rows(dialect, lines), links)
    if not body and any(_PIXELS.search(line[:_LONGEST_SAMPLE]) for line in lines[:3]):
        raise InputError(
            f"{text.file} holds rows of numbers like pixels, and no paths of images; reshape them "
            "to (count, height, width), and save them and the labels with numpy.savez"
        )
    if not body:
        raise InputError(
            f"{text.file} names no image in its first {_LINES_SAMPLED} lines {links.hint}; a list "
            "has a path and a label on each line"
        )

    width = Counter(len(row.cells) for row in body).most_common(1)[0][0]
    known = [row for row in above if _is_known_header(row, spec)]
    header = known[-1] if known else _unknown_header(above, body, width)
    names = _names(header, body, width, links)
    conditions = columns.conditions(names, spec, text.file)
    image = _image_column(names, body, links, spec, text.file)
    splits = {
        index: name
        for index, name in enumerate(names)
        if index != image
        and not names_labels(name)
        and (
            columns.names_splits(name)
            or (width > 2 and all(role_of(row.cell(index)) for row in body))
        )
    }
    others = [index for index in range(len(names)) if index != image]
    # A column such as `mode` holds the labels if nothing else can, and it names no split.
    declaring = {index for index in splits if len(others) > 1 or role_of(body[0].cell(index))}
    others = [
        index
        for index in others
        if names_labels(names[index]) or index not in declaring | conditions.keys()
    ]
    labels, unlabelled = _label_columns(names, others, body, header, spec, text.file)

    # A faulty first row names no image either, but it must not pass for a title.
    values = {row.cell(index) for row in body for index in labels} - {""}
    faulty = [row.line for row in above if any(row.cell(index) in values for index in labels)]
    first_line = header.line + 1 if header else min([body[0].line, *faulty])
    cells = header.cells if header else None
    splits = {index: name for index, name in splits.items() if index not in labels}
    return Layout(dialect, first_line, cells, names, conditions, image, labels, unlabelled, splits)


def _divide(rows: list[Row], links: Links) -> tuple[list[Row], list[Row]]:
    """The rows above the first that names an image, and the rest less their comments."""
    for index, row in enumerate(rows):
        least = 2 if row.cells[0].startswith("#") else 1
        if any(_likeness(cell, links) >= least for cell in row.cells):
            rest = [row for row in rows[index + 1 :] if not row.cells[0].startswith("#")]
            return rows[:index], [row, *rest]
    return rows, []


def _is_known_header(row: Row, spec: DatasetSpec) -> bool:
    given = {
        column_key(str(name))
        for name in (spec.image_key, spec.label_key, spec.group_key, *spec.where)
        if name
    }
    given -= {name for name in given if name.isdecimal()}
    return len(row.cells) > 1 and any(
        names_images(cell) or names_labels(cell) or column_key(cell) in given for cell in row.cells
    )


def _has_wide_header(lines: list[str], links: Links, spec: DatasetSpec) -> bool:
    above, body = _divide(_rows(words, lines), links)
    return (
        bool(above and body)
        and _is_known_header(above[-1], spec)
        and all(len(row.cells) == len(above[-1].cells) > 2 for row in body)
    )


def _unknown_header(above: list[Row], body: list[Row], width: int) -> Row | None:
    """The row right above the data, if it is as wide and shares no value with them."""
    values = {cell for row in body for cell in row.cells} - {""}
    for row in above[-1:]:
        if row.line + 1 == body[0].line and len(row.cells) >= width:
            if values.isdisjoint(row.cells) and not row.cells[0].startswith("#"):
                return row
    return None


def _names(header: Row | None, body: list[Row], width: int, links: Links) -> list[str]:
    """A name for each column. One that has none goes by its number, from 1."""
    cells = header.cells if header else []
    if len(cells) == width - 1 and any(
        names_images(cell) and _likeness(body[0].cell(index + 1), links)
        for index, cell in enumerate(cells)
    ):
        cells = ["", *cells]  # R writes row names, and no heading for them
    return [cell or str(number) for number, cell in enumerate(cells or [""] * max(width, 2), 1)]


def _image_column(
    names: list[str], body: list[Row], links: Links, spec: DatasetSpec, file: Place
) -> int:
    cells = [{row.cell(index) for row in body} for index in range(len(names))]
    likeness = [max(_likeness(cell, links) for cell in column) for column in cells]
    paths = [index for index in range(len(names)) if likeness[index] == max(likeness)]
    if links.bare:  # the label 1 would fit `1.jpg` as well
        paths = [index for index in paths if not names_labels(names[index])] or paths
        most = max(len(cells[index]) for index in paths)
        paths = [index for index in paths if len(cells[index]) == most]
    return columns.image_column(names, paths, spec, file)


def _label_columns(
    names: list[str],
    others: list[int],
    body: list[Row],
    header: Row | None,
    spec: DatasetSpec,
    file: Place,
) -> tuple[list[int], InputError | None]:
    named = [index for index in others if names_labels(names[index])]
    filled = [index for index in others if index in named or any(row.cell(index) for row in body)]
    cells = {index: [mark(row.cell(index)) for row in body] for index in others}
    marks = [index for index in others if cells[index].count(None) <= len(body) / 4]
    single = sum(row.count(True) == 1 for row in zip(*map(cells.__getitem__, marks), strict=True))
    headed = header and len(set(marks) & set(filled)) > 1 and not (named or spec.label_key)
    # Flags such as `blurred` beside a column of labels mark some rows, but not nearly all once.
    if headed and (single >= 0.9 * len(body) or set(filled) <= set(marks)):
        return marks, None
    label, unlabelled = columns.label_column(names, filled, spec, file)
    return ([] if label is None else [label]), unlabelled
