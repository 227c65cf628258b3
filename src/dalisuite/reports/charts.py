"""A line chart, which `plot.html.j2` draws as SVG. Its labels are text of the page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property


@dataclass(frozen=True)
class Line:
    style: str
    """Its CSS class: `series-0` to `series-7`, `limit`, `red`, or `band` for a filled outline."""
    points: Sequence[tuple[float, float]]
    label: str = ""
    """For the legend."""


def band(values: Mapping[int, Sequence[float]]) -> Line:
    """At each x, it reaches from the lowest value to the highest."""
    lows = [(x, min(values[x])) for x in values]
    highs = [(x, max(values[x])) for x in reversed(list(values))]
    return Line("band", lows + highs)


@dataclass(frozen=True)
class Chart:
    title: str
    lines: Sequence[Line]
    ends: tuple[str, str]
    """The labels of the x axis."""
    marks: Mapping[int, str] = field(default_factory=dict)
    """By x, the CSS class of a vertical line."""

    @cached_property
    def bounds(self) -> list[tuple[float, float]]:
        """The least and the most, of x and of y."""
        points = [point for line in self.lines for point in line.points]
        return [(min(values), max(values)) for values in zip(*points, strict=True)]

    def share(self, axis: int, value: float) -> float:
        """How far along the axis it lies, in per cent."""
        least, most = self.bounds[axis]
        return round(100 * (value - least) / (most - least), 1) if most > least else 50

    def places(self, line: Line) -> list[str]:
        return [f"{self.share(0, x)},{100 - self.share(1, y):.1f}" for x, y in line.points]
