"""File lists (`path label`), and CSV and TSV tables."""

import re
from collections.abc import Iterator

from dalisuite.datasets.names import names_labels
from dalisuite.datasets.places import Place
from dalisuite.datasets.samples import BadSample, NoLabel, Sample, Samples, Source
from dalisuite.datasets.sources import columns
from dalisuite.datasets.sources.labels import class_name, marked
from dalisuite.datasets.sources.layout import Layout, find_layout
from dalisuite.datasets.sources.links import Links
from dalisuite.datasets.sources.rows import QuoteError, Row, path_first
from dalisuite.datasets.sources.selection import comparable
from dalisuite.datasets.sources.text import Text, open_text
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError

_NUMBERS = re.compile(r"[-+.\d]+([\s,;]+[-+.\d]+)+")


def open_table(file: Place, spec: DatasetSpec) -> list[Source]:
    text = open_text(file, spec.text_encoding)
    links = Links(file, spec, text.encoding)
    layout = find_layout(text, links, spec)
    remarks, guesses = text.remarks, False
    grouped = columns.group_column(layout.names, spec, file)
    if layout.header and len(layout.header) == len(layout.names) and len(layout.labels) == 1:
        heading = layout.header[layout.labels[0]]
        if guesses := not (spec.label_key or names_labels(heading)):
            remarks += (
                f"{file}: taking the labels from {heading!r}, its only other column; confirm that "
                "with `label_key`",
            )

    def source_where(more: columns.Conditions) -> Source:
        def samples() -> Samples:
            for row in _rows(text, layout, links, layout.conditions | more):
                path, image = links.follow(written := row.cell(layout.image))
                origin = f"{file.name} line {row.line}: {path}".removesuffix(": ")
                group = None
                if grouped is not None:
                    group = columns.group_in(layout.names[grouped], row.cell(grouped), spec)
                yield Sample(origin, _label(row, layout), image, written=written, group=group)

        def files() -> Iterator[Place | str]:
            yield file
            for row in _rows(text, layout, links, layout.conditions | more):
                path = row.cell(layout.image)
                yield from (links.spelled(path, image) for image in links.find(path))

        def count() -> int:
            return sum(1 for _ in _rows(text, layout, links, layout.conditions | more))

        return Source(
            str(file), samples, files, count, None, remarks, None, layout.unlabelled, guesses
        )

    def values_of(index: int) -> Iterator[str]:
        rows = _rows(text, layout, links, layout.conditions)
        return (row.cell(index) for row in rows if len(row.cells) <= len(layout.names))

    return columns.divided(source_where, layout.splits, values_of, spec)


def _rows(text: Text, layout: Layout, links: Links, kept: columns.Conditions) -> Iterator[Row]:
    try:
        for row in layout.dialect(text.lines()):
            if row.line < layout.first_line or row.cells == layout.header:
                continue
            if row.cells[0].startswith("#") and not links.find(row.cell(layout.image)):
                continue
            # The cells of a row that is too wide have moved, so `where` cannot judge it.
            if len(row.cells) > len(layout.names) or all(
                comparable(row.cell(index)) in values for index, values in kept.items()
            ):
                yield row
    except QuoteError as error:
        raise InputError(
            f"{text.file} line {error} opens a quote that does not close; close or remove it"
        ) from None


def _label(row: Row, layout: Layout) -> str | BadSample:
    if len(row.cells) > len(layout.names):
        return BadSample(
            "has {} cells where the table has {}; put quotes "
            "around a cell that holds the separator",
            len(row.cells),
            len(layout.names),
        )
    if not layout.labels:
        return NoLabel("has no label")
    cell, *more = map(row.cell, layout.labels)
    if more:
        return marked([cell, *more], [layout.names[index] for index in layout.labels])
    if re.search(r"[\0-\x08\n-\x1f]", cell):
        return BadSample("has a line end or a control character in its label {!r}", cell[:80])
    label = class_name(cell)
    if isinstance(label, BadSample):
        return label
    if row.cells[0].startswith("#") and layout.image > 0:
        return BadSample("starts with #, so it may be a comment; remove the row or the #")
    if _NUMBERS.fullmatch(label) or (layout.dialect is path_first and re.search(r"\s\s|\t", cell)):
        return BadSample(
            "has several labels ({}); keep one, or add a header for `label_key`", label
        )
    return label
