"""The scores that a program printed. Its output may be larger than memory, so it is streamed."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from dalisuite.checks.event_logs import Point

_BLOCK = 1 << 22
_LONGEST_MATCH = 1 << 16
_MOST_POINTS = 100_000
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_UNFORESEEN = r"(?i:(?<![a-z])[-+]?(?:nan|inf|infinity)\b|\d[\d.]*e[-+]\d+)"
"""The numbers that a pattern such as `[0-9.]+` does not expect."""
_REST_OF_NUMBER = re.compile(r"(?:(?<=[\d.])\d*(?:\.\d+)?(?:[eE][-+]?\d+)?)?(?: ?%)?")
_ESCAPE_SET_OR_GROUP = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]])*\]|(\((?!\?)|\(\?P<\w+>)")


def read_printed(file: Path, pattern: str) -> dict[str, dict[int, Point]]:
    """The curves `accuracy` and `samples`, with a point for each match. No number gives NaN."""
    widened = re.compile(_widened(pattern), re.MULTILINE)
    samples = widened.groupindex.get("samples")
    groups = {"accuracy": 2 if samples == 1 else 1} | ({"samples": samples} if samples else {})
    curves: dict[str, dict[int, Point]] = {name: {} for name in groups}
    for match in _matches(file, widened) if file.exists() else ():
        for name, group in groups.items():
            if match[group] is not None:
                _append(curves[name], _number(match, group, name))
    return curves


def _widened(pattern: str) -> str:
    """Each group also takes `nan`, `inf` and `1e-05`, so that no such line is passed over."""
    return _ESCAPE_SET_OR_GROUP.sub(
        lambda part: f"{part[0]}{_UNFORESEEN}|" if part[1] else part[0], pattern
    )


def _matches(file: Path, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
    """A match may span lines, so one near the end of a block waits for the next."""
    text, start = "", 0
    with open(file, encoding="utf-8", errors="replace") as output:
        while block := output.read(_BLOCK) + output.readline(_BLOCK):
            text += _COLOUR.sub("", block)
            settled = max(start, len(text) - _LONGEST_MATCH)
            for match in pattern.finditer(text, start):
                if match.start() >= settled:
                    break
                start = match.end()
                yield match
            dropped = max(0, settled - _LONGEST_MATCH)
            text, start = text[dropped:], max(start, settled) - dropped
    yield from pattern.finditer(text, start)


def _number(match: re.Match[str], group: int, name: str) -> float:
    """The whole of it, also where the group ends early."""
    rest = _REST_OF_NUMBER.match(match.string, match.end(group))
    text = match[group] + (rest[0] if rest else "")
    if name == "samples":
        text = text.replace(",", "")
    try:
        return float(text.rstrip("%. ")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return math.nan


def _append(curve: dict[int, Point], value: float) -> None:
    """In a full curve, each value takes the place of the last."""
    step = next(reversed(curve), 0) + 1
    if len(curve) == _MOST_POINTS:
        curve.popitem()
    curve[step] = Point(value, math.nan)
