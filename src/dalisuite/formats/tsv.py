"""Tables in which text stays text, also in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from dalisuite.common.text import printable
from dalisuite.errors import InputError


def cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e6 else f"{value:.10g}"
    if not isinstance(value, str):
        return str(value)
    # A spreadsheet would run these as formulas, and a quote would swallow the cells after it.
    starts_badly = value.lstrip().startswith(("=", "+", "-", "@", '"'))
    return ("'" if starts_badly else "") + printable(value)


def render(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    return "".join("\t".join(map(cell, row)) + "\n" for row in [columns, *rows])


def read(path: Path, columns: Sequence[str]) -> list[dict[str, str]]:
    if not path.is_file():
        raise InputError(f"{path} is missing")
    try:
        text = path.read_text(encoding="utf-8-sig")
        lines = [line for line in csv.reader(io.StringIO(text), delimiter="\t") if any(line)]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not a table in UTF-8 ({error})") from None
    if lacking := [column for column in columns if column not in (lines[0] if lines else [])]:
        raise InputError(f"{path} lacks the column {lacking[0]!r}")
    header, *rows = lines
    if any(len(row) > len(header) for row in rows):
        raise InputError(f"{path} has a row with more cells than its header")
    return [dict(zip(header, row + [""] * (len(header) - len(row)), strict=True)) for row in rows]
