"""The ways in which a list or a table divides its lines into cells."""

import csv
import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from dalisuite.datasets.names import IMAGE_SUFFIX


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


class QuoteError(Exception):
    """The argument is the line on which a quote opens that does not close."""


Dialect = Callable[[Iterable[str]], Iterator[Row]]

_QUOTES = {'"': '"', "'": "'", "\u201c": "\u201d", "\u2018": "\u2019"}
_QUOTED = "|".join(f"{left}[^{right}]*{right}" for left, right in _QUOTES.items())
_PATH_FIRST = re.compile(
    rf"({_QUOTED})\s+(.*)|(.*{IMAGE_SUFFIX})(?:\s+(.*))?|(.*\S)\s+(\S+)|(.*)", re.I | re.S
)
_LABEL_FIRST = re.compile(rf"({_QUOTED}|\S*)\s*(.*)", re.S)
_WORD = re.compile(rf"{_QUOTED}|\S+")
_REMARK = re.compile(r"\s#\s.*")
_has_content = re.compile(r"[^\s\-=_*:+|,;`]").search


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1].strip() if len(cell) > 1 and _QUOTES.get(cell[0]) == cell[-1] else cell


def _row(line: int, cells: Iterable[str]) -> Iterator[Row]:
    """Nothing for a blank row or a ruler."""
    cleaned = [_unquoted(cell) for cell in cells]
    while cleaned and not cleaned[-1]:
        cleaned.pop()
    if _has_content("".join(cleaned)):
        yield Row(line, cleaned)


def _delimited(separator: str, lines: Iterable[str]) -> Iterator[Row]:
    taken: list[str] = []

    def noted() -> Iterator[str]:
        for line in lines:
            taken.append(line.rstrip(" \n") + "\n")
            yield taken[-1]

    number = 1
    try:
        for cells in csv.reader(noted(), delimiter=separator, skipinitialspace=True):
            if len(taken) > 1:  # a stray quote would swallow the rows after it
                list(csv.reader(taken, delimiter=separator, skipinitialspace=True, strict=True))
            yield from _row(number, cells)
            number += len(taken)
            taken.clear()
    except csv.Error:
        raise QuoteError(number) from None


def _pairs(pattern: re.Pattern[str], lines: Iterable[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if match := pattern.fullmatch(line.strip()):
            first, *rest = [cell for cell in match.groups() if cell is not None]
            yield from _row(number, [first, *(_REMARK.sub("", cell) for cell in rest)])


def words(lines: Iterable[str]) -> Iterator[Row]:
    """Any number of columns, with quotes around the cells that hold spaces."""
    for number, line in enumerate(lines, 1):
        yield from _row(number, _WORD.findall(line))


path_first: Dialect = functools.partial(_pairs, _PATH_FIRST)
label_first: Dialect = functools.partial(_pairs, _LABEL_FIRST)

DIALECTS: list[Dialect] = [
    *(functools.partial(_delimited, separator) for separator in "\t,;|"),
    path_first,
    label_first,
    words,
]
"""Where two fit a file equally well, the earlier one is meant.

`csv.Sniffer` cannot choose among them: one ragged row makes it give up on a short table.
"""
