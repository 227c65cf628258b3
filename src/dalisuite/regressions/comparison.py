"""Is this worse than that? docs/upgrading.md gives the method."""

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from dalisuite.formats.findings import Finding, fault, unchecked
from dalisuite.regressions import noise
from dalisuite.regressions.pairs import disagreements
from dalisuite.regressions.readings import Metric, Reading, readings_of
from dalisuite.regressions.results import Result, full_names

_BUSIER = 0.15
_COLLAPSE = 1 / 3  # no margin covers the loss of this share of the accuracy
_LEAP, _MOST_ERRORS = 0.1, 0.75
_LEAST_SECONDS = 1.0  # a shorter delay can be one stall of the machine


class Baseline:
    """One or more earlier readings of one figure."""

    def __init__(self, readings: Sequence[Reading]) -> None:
        # One busy training would lower a baseline of speed, and widen its margin.
        most = min(each.load for each in readings) + _BUSIER
        quiet = [each for each in readings if each.load <= most]
        self.latest = quiet[-1]
        self.mean = fmean([each.mean for each in quiet])
        self.load = fmean([each.load for each in quiet])
        self.spread = noise.spread_of([each.values for each in quiet])


class Comparison(NamedTuple):
    metric: Metric
    old: float
    new: float
    margin: float
    """The largest drop that chance explains."""
    limit: float
    """The lowest value that passes. It also allows for other work on the machine."""
    is_paired: bool = False

    @property
    def is_worse(self) -> bool:
        return self.new < self.limit

    @property
    def is_implausible(self) -> bool:
        """A rise in accuracy that a leak explains more easily than progress does."""
        gain = self.new - self.old
        is_large = gain > min(_LEAP, _MOST_ERRORS * (1 - self.old))
        return self.metric is Metric.ACCURACY and gain > self.margin and is_large

    @property
    def shown(self) -> dict[str, str]:
        values = {"old": self.old, "new": self.new, "limit": self.limit}
        return {"measure": self.metric.value} | {k: self.metric.shown(v) for k, v in values.items()}

    @property
    def as_fault(self) -> Finding:
        return fault("regressed", "figure", **self.shown)

    def __str__(self) -> str:
        return "{measure} {old} -> {new} (limit {limit})".format_map(self.shown)


def compare(baseline: Baseline, candidate: Reading, pairs: Sequence[int] = ()) -> Comparison:
    """`pairs` counts, seed by seed, the test samples that just one of the two runs gets right."""
    old, last, seeds = baseline.mean, baseline.latest, len(candidate.values)
    if candidate.metric is Metric.ACCURACY:
        margin = noise.accuracy_margin(old, baseline.spread, seeds, last.samples)
        if last.test_data != candidate.test_data:
            margin = math.hypot(margin, noise.draw_margin(old, (last.samples, candidate.samples)))
        if pairs:
            drops = [a - b for a, b in zip(last.values, candidate.values, strict=True)]
            margin = min(margin, noise.paired_margin(drops, pairs, last.samples))
        margin = min(margin, _COLLAPSE * old)
    else:
        stall = math.log1p(_LEAST_SECONDS / last.seconds)
        margin = max(noise.speed_margin(baseline.spread, seeds), stall)
    limit = old - margin - noise.load_allowance(baseline.load, candidate.load)
    return Comparison(candidate.metric, old, candidate.mean, margin, limit, bool(pairs))


def compare_results(
    old: Result, new: Result, folders: tuple[Path, Path]
) -> tuple[list[Comparison], list[Finding]]:
    """Each figure that both have, and a finding for each that only `old` has.

    `folders` are their results folders, which may hold the predictions of each run.
    """
    names = full_names([old, new])
    before, after = readings_of(old, names), readings_of(new, names)
    comparisons, findings = [], []
    for (metric, machine), reading in before.items():
        if candidate := after.get((metric, machine)):
            pairs = disagreements(old, new, folders) if metric is Metric.ACCURACY else []
            comparisons.append(compare(Baseline([reading]), candidate, pairs))
        elif metric is Metric.ACCURACY:
            was = metric.shown(reading.mean)
            findings.append(fault("baseline", "unread", measure=metric.value, old=was))
        elif machine not in (names.get(score.machine, score.machine) for score in new.scores):
            findings.append(unchecked("speed", "machine", machine=machine))
    if not findings and all(each.metric is Metric.ACCURACY for each in comparisons):
        findings.append(unchecked("speed", "untimed"))
    return comparisons, findings
