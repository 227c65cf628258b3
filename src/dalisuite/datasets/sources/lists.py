"""File lists (`path label`), and CSV and TSV tables."""

import re

from dalisuite.datasets.names import names_labels
from dalisuite.datasets.places import Place
from dalisuite.datasets.samples import BadSample, Source
from dalisuite.datasets.sources.columns import Columns
from dalisuite.datasets.sources.dialects import QuoteError, path_first
from dalisuite.datasets.sources.labels import mark
from dalisuite.datasets.sources.layout import find_layout
from dalisuite.datasets.sources.links import Links
from dalisuite.datasets.sources.splits import names_splits, noted, role_of
from dalisuite.datasets.sources.tabular import Rows, Table
from dalisuite.datasets.sources.text_files import Text
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError

Cells = dict[str, list[str]]
"""The first cells of each column."""

# Numbers in a row, where `10,0` is still one.
_SEVERAL = re.compile(r"(?![-+]?\d+,\d*$)[-+.\d]+([\s,;]+[-+.\d]+)+")
_TOO_WIDE = "has {} cells where the table has {}; put quotes around a cell that holds the separator"
_COMMENT = "starts with #, so it may be a comment; remove the row or the #"


def open_list(file: Place, spec: DatasetSpec) -> list[Source]:
    text = Text(file, spec.text_encoding)
    links = Links(file, spec, text.encoding)
    dialect, header, names, above, body = find_layout(text, links, spec)
    columns = Columns(file, names, spec)
    cells = {name: [row.cell(index) for row in body] for index, name in enumerate(names)}
    image = columns.image(links.columns_of_paths(cells))
    others = [name for name in names if name != image]
    splits = [
        name
        for name in others
        if not names_labels(name)
        and (names_splits(name) or (len(names) > 2 and all(map(role_of, cells[name]))))
    ]
    # A column such as `mode` holds the labels if nothing else can, and it names no split.
    taken = {name for name in splits if len(others) > 1 or role_of(cells[name][0])}
    taken.update(map(columns.find, spec.where))
    others = [name for name in others if names_labels(name) or name not in taken]
    labels = [name for name in others if names_labels(name) or any(cells[name])]
    is_named = spec.label_key or any(map(names_labels, labels))
    marks = _one_hot(others, labels, cells) if header and not is_named else []

    # A faulty first row names no image either, but it must not pass for a title.
    known = {(names.index(name), cell) for name in labels for cell in cells[name] if cell}
    faulty = [row.line for row in above if known.intersection(enumerate(row.cells))]
    first_line = header.line + 1 if header else min([body[0].line, *faulty])

    def rows(_: set[str]) -> Rows:
        try:
            for row in dialect(text.lines()):
                if row.line < first_line or (header and row.cells == header.cells):
                    continue
                place, is_comment = f"line {row.line}", row.cells[0].startswith("#")
                if is_comment and not links.find(row.cell(names.index(image))):
                    continue
                if len(row.cells) > len(names):
                    yield place, BadSample(_TOO_WIDE, len(row.cells), len(names))
                elif is_comment and image != names[0]:
                    yield place, BadSample(_COMMENT)
                else:
                    yield place, {name: row.cell(index) for index, name in enumerate(names)}
        except QuoteError as error:
            raise InputError(
                f"{file} line {error} opens a quote that does not close; close or remove it"
            ) from None

    def check_label(cell: str) -> BadSample | None:
        if re.search(r"[\0-\x08\n-\x1f]", cell):
            return BadSample("has a line end or a control character in its label {!r}", cell[:80])
        if _SEVERAL.fullmatch(cell) or (dialect is path_first and re.search(r"\s\s|\t", cell)):
            return BadSample(
                "has several labels ({}); keep one, or add a header for `label_key`", cell
            )
        return None

    table = Table(
        columns,
        rows,
        image,
        marks or labels,
        splits,
        links,
        is_one_hot=bool(marks),
        check_label=check_label,
    )
    return noted(table.sources(), *text.findings)


def _one_hot(others: list[str], filled: list[str], cells: Cells) -> list[str]:
    """The columns of 0 and 1 among `others`, if they hold the labels."""
    parsed = {name: list(map(mark, cells[name])) for name in others}
    marks = {
        name: column for name, column in parsed.items() if 4 * column.count(None) <= len(column)
    }
    if len(marks.keys() & filled) < 2:
        return []
    # Flags such as `blurred` beside a column of labels mark some rows, but not nearly all once.
    once = [row.count(True) == 1 for row in zip(*marks.values(), strict=True)]
    return list(marks) if sum(once) >= 0.9 * len(once) or marks.keys() >= set(filled) else []
