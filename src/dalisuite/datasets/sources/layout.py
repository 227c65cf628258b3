"""Work out how a list or a table is laid out, from its first rows and the files that they name."""

import itertools
import re
from collections import Counter
from typing import NamedTuple

from dalisuite.datasets.names import (
    column_key,
    names_images,
    names_labels,
)
from dalisuite.datasets.sources.dialects import (
    DIALECTS,
    Dialect,
    QuoteError,
    Row,
    label_first,
    path_first,
    words,
)
from dalisuite.datasets.sources.links import Links
from dalisuite.datasets.sources.text_files import Text
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError

_LINES_SAMPLED = 300
_LONGEST_SAMPLE = 10_000
_PIXELS = re.compile(r"(?:[\s,;\"][-+]?\d[\d.]*(?:e[-+]?\d+)?){60}")


class Layout(NamedTuple):
    dialect: Dialect
    header: Row | None
    names: list[str]
    above: list[Row]
    """The rows above the first that names an image."""
    body: list[Row]
    """The first rows from there on."""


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
            best = max(links.likeness(cell) for cell in row.cells)
            total += 2 * best + (best > 0 and len(row.cells) > 1)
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
    return Layout(dialect, header, _names(header, body, width, links), above, body)


def _divide(rows: list[Row], links: Links) -> tuple[list[Row], list[Row]]:
    """The rows above the first that names an image, and the rest less their comments."""
    for index, row in enumerate(rows):
        least = 2 if row.cells[0].startswith("#") else 1
        if any(links.likeness(cell) >= least for cell in row.cells):
            rest = [row for row in rows[index + 1 :] if not row.cells[0].startswith("#")]
            return rows[:index], [row, *rest]
    return rows, []


def _is_known_header(row: Row, spec: DatasetSpec) -> bool:
    keys = (spec.image_key, spec.label_key, spec.group_key, *spec.where)
    given = {column_key(key) for key in keys if key and not key.isdecimal()}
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
        names_images(cell) and links.likeness(body[0].cell(index + 1))
        for index, cell in enumerate(cells)
    ):
        cells = ["", *cells]  # R writes row names, and no heading for them
    return [cell or str(number) for number, cell in enumerate(cells or [""] * max(width, 2), 1)]
