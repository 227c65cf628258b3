"""Follow one figure over the nights, and find where it moved. docs/nightly.md gives the method."""

from dataclasses import dataclass, replace
from enum import Enum

from dalisuite.regressions.comparison import Baseline, Comparison, compare
from dalisuite.regressions.readings import Reading

_BASELINE_NIGHTS = 7
_RISE_NIGHTS = 3  # fewer could be luck, which would turn every later night red

Move = Enum("Move", "STEP DRIFT RISE MENDED")


@dataclass(frozen=True, slots=True)
class Shift:
    move: Move
    before: int
    """The last night before it began."""
    seen: int
    """The night that showed it."""


@dataclass(frozen=True, slots=True)
class Point:
    night: int
    """Its place among the experiment's nights."""
    reading: Reading
    comparison: Comparison | None = None
    """None on the first night."""
    regression: Shift | None = None
    """That of tonight or of an earlier night, if it is not mended."""
    shift: Shift | None = None
    """What tonight showed."""

    @property
    def is_implausible(self) -> bool:
        return self.comparison is not None and self.comparison.is_implausible


class Track:
    """Each point depends on the nights up to its own, so later nights never change it."""

    def __init__(self, first: Point) -> None:
        self.last = first
        self._passing, self._higher = [first], list[Point]()
        self._first = self._baseline = _baseline_of([first])

    def accept(self) -> None:
        """The last night becomes the baseline."""
        self.last = Point(self.last.night, self.last.reading)
        self._begin([self.last])

    def add(self, night: int, reading: Reading) -> Point:
        last, regression, shift = self.last, self.last.regression, None
        if regression:
            comparison = compare(self._baseline, reading)
            # Half the margin keeps a fall that is near the limit from passing on lucky nights.
            comparison = comparison._replace(limit=comparison.old - comparison.margin / 2)
            if not comparison.is_worse:
                regression, shift = None, Shift(Move.MENDED, last.night, night)
            elif compare(_baseline_of([last]), reading).is_worse:
                shift = Shift(Move.STEP, last.night, night)
        from_first = compare(self._first, reading)
        if not regression:
            self._baseline = _baseline_of(self._passing[-_BASELINE_NIGHTS:])
            comparison = compare(self._baseline, reading)
            if from_first.limit >= comparison.limit:
                self._baseline, comparison = self._first, from_first
            if comparison.is_worse:
                regression = shift = self._fall(night, comparison)
        self.last = Point(night, reading, comparison, regression, shift)
        self._remember(is_higher=from_first.new > from_first.old + from_first.margin)
        return self.last

    def _begin(self, points: list[Point]) -> None:
        self._passing, self._higher = points, []
        self._first = self._baseline = _baseline_of(points)

    def _remember(self, is_higher: bool) -> None:
        point = self.last
        is_usual = not (point.regression or point.is_implausible)
        self._higher = [*self._higher, point] if is_higher and is_usual else []
        if len(self._higher) == _RISE_NIGHTS:
            self.last = replace(point, shift=Shift(Move.RISE, self._passing[-1].night, point.night))
            self._begin(self._higher)
        elif is_usual and not is_higher:
            self._passing.append(point)
            if len(self._passing) <= _BASELINE_NIGHTS:
                self._first = _baseline_of(self._passing)

    def _fall(self, night: int, tonight: Comparison) -> Shift:
        """A step if most of it came in one night. A drift began after the last usual night."""
        if self.last.reading.mean - tonight.new > (tonight.old - tonight.new) * 2 / 3:
            return Shift(Move.STEP, self.last.night, night)
        near = tonight.old - tonight.margin / 10
        usual = (point for point in reversed(self._passing) if point.reading.mean >= near)
        return Shift(Move.DRIFT, next(usual, self._passing[0]).night, night)


def _baseline_of(points: list[Point]) -> Baseline:
    return Baseline([point.reading for point in points])
