"""Follow one figure over the nights, and find where it moved. docs/nightly.md gives the method."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from statistics import fmean

from dalisuite.history.nights import Result
from dalisuite.results import noise

_BASELINE_NIGHTS = 7
_RISE_NIGHTS = 3  # fewer could be luck, which would turn every later night red
_BUSIER = 0.15
_UNCOUNTED = 1000  # the test samples assumed of a program that logs no count

Metric = StrEnum("Metric", "ACCURACY SPEED")
Move = StrEnum("Move", "STEP DRIFT RISE MENDED")


@dataclass(frozen=True)
class Reading:
    """One night's seeds. Speeds are logarithms."""

    night: int
    """Its place among the experiment's nights."""
    metric: Metric
    values: list[float]
    samples: int
    load: float
    """The share of the cores that other work took. For accuracy it is 0."""

    @property
    def mean(self) -> float:
        return fmean(self.values)

    def margin_from(self, baseline: Sequence["Reading"]) -> float:
        nights = [each.values for each in baseline]
        if self.metric is Metric.SPEED:
            return noise.nightly_speed_margin(nights, len(self.values))
        return noise.nightly_accuracy_margin(nights, len(self.values), self.samples)

    def limit_from(self, baseline: Sequence["Reading"]) -> float:
        """The lowest mean that passes."""
        allowance = noise.load_allowance([each.load for each in baseline], [self.load])
        return _mean(baseline) - self.margin_from(baseline) - allowance


@dataclass(frozen=True)
class Shift:
    move: Move
    before: int
    """The last night before it began."""
    seen: int
    """The night that showed it."""


@dataclass(frozen=True)
class Finding:
    reading: Reading
    baseline: float | None = None
    """None on the first night."""
    limit: float = math.nan
    regression: Shift | None = None
    """That of tonight or of an earlier night, if it is not mended."""
    shift: Shift | None = None
    """What tonight showed."""


def reading_of(night: int, result: Result, metric: Metric) -> Reading | None:
    scores = result.scores
    values = [score.test_accuracy for score in scores if score.test_accuracy is not None]
    if metric is Metric.SPEED:
        values = [math.log(score.images_per_s) for score in scores if score.images_per_s]
    samples = min(score.test_samples or _UNCOUNTED for score in scores)
    load = fmean(score.others_share for score in scores) if metric is Metric.SPEED else 0.0
    return Reading(night, metric, values, samples, load) if values else None


def follow(readings: Sequence[Reading], accepted: Collection[int] = ()) -> Iterator[Finding]:
    """Each finding depends on the nights up to its own, so later nights never change it."""
    level, higher = list(readings[:1]), list[Reading]()
    baseline, regression = list(level), None
    yield from map(Finding, readings[:1])
    for last, tonight in zip(readings, readings[1:], strict=False):
        shift, first = None, _quiet(level[:_BASELINE_NIGHTS])
        # Half the margin keeps a fall that is near the limit from passing on lucky nights.
        limit = _mean(baseline) - tonight.margin_from(baseline) / 2
        if regression and tonight.mean >= limit:
            regression, shift = None, Shift(Move.MENDED, last.night, tonight.night)
        if not regression:
            baseline = max(first, _quiet(level[-_BASELINE_NIGHTS:]), key=tonight.limit_from)
            if tonight.mean < (limit := tonight.limit_from(baseline)):
                regression = shift = _fall(level, baseline, last, tonight)
        elif tonight.mean < tonight.limit_from([last]):
            shift = Shift(Move.STEP, last.night, tonight.night)
        finding = Finding(tonight, _mean(baseline), limit, regression, shift)
        is_higher = not regression and tonight.mean > _mean(first) + tonight.margin_from(first)
        higher = [*higher, tonight] if is_higher else []
        if len(higher) == _RISE_NIGHTS:
            finding = replace(finding, shift=Shift(Move.RISE, level[-1].night, tonight.night))
            level, higher = higher, []
        elif regression and tonight.night in accepted:
            level, regression = [tonight], None
        elif not (regression or is_higher):
            level.append(tonight)
        yield finding


def _fall(level: list[Reading], baseline: list[Reading], last: Reading, tonight: Reading) -> Shift:
    """A step if most of it came in one night. A drift began after the last night at the level."""
    usual = _mean(baseline)
    if last.mean - tonight.mean > (usual - tonight.mean) * 2 / 3:
        return Shift(Move.STEP, last.night, tonight.night)
    near = usual - tonight.margin_from(baseline) / 10
    before = next((each for each in reversed(level) if each.mean >= near), level[0])
    return Shift(Move.DRIFT, before.night, tonight.night)


def _quiet(readings: list[Reading]) -> list[Reading]:
    """One busy night would lower a baseline of speed, and widen its margin."""
    least = min(each.load for each in readings)
    return [each for each in readings if each.load <= least + _BUSIER]


def _mean(readings: Sequence[Reading]) -> float:
    return fmean([each.mean for each in readings])
