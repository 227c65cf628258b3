"""The figures of a result that can regress, each on a scale on which more is better."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from statistics import fmean

from dalisuite.regressions.results import Result, Score

_UNCOUNTED = 1000  # the test samples assumed of a program that logs no count


class Metric(StrEnum):
    ACCURACY = "test accuracy"
    SPEED = "images/s"
    TIME = "training seconds"
    """For a program of which no images are counted."""

    def figure(self, value: float) -> float:
        """A value of a reading, in its own unit."""
        if self is Metric.ACCURACY:
            return value
        return math.exp(value if self is Metric.SPEED else -value)

    def shown(self, value: float) -> str:
        digits = {Metric.ACCURACY: 4, Metric.SPEED: 0, Metric.TIME: 1}[self]
        return f"{self.figure(value):.{digits}f}"


Key = tuple[Metric, str]
"""A metric and its kind of machine. Accuracy has none, since it is compared across machines."""


@dataclass(frozen=True, slots=True)
class Reading:
    """One figure of one training, over its seeds."""

    metric: Metric
    values: tuple[float, ...]
    mean: float
    samples: int = _UNCOUNTED
    test_data: str | None = None
    load: float = 0.0
    """The share of the cores that other work took."""
    seconds: float = math.inf
    """Over how long a speed was measured."""


def readings_of(result: Result, names: Mapping[str, str]) -> dict[Key, Reading]:
    """`names` are the `full_names` of all the results that it will be held against."""
    readings = {}
    accuracies = tuple(s.test_accuracy for s in result.scores if s.test_accuracy is not None)
    if accuracies:
        samples = math.ceil(min(score.test_samples or _UNCOUNTED for score in result.scores))
        test_data = result.facts.get("hashes.data.test")
        readings[Metric.ACCURACY, ""] = Reading(
            Metric.ACCURACY, accuracies, fmean(accuracies), samples, test_data
        )
    timed: dict[Key, list[Score]] = defaultdict(list)
    for score in result.scores:
        if score.images_per_s or score.train_s:
            metric = Metric.SPEED if score.images_per_s else Metric.TIME
            timed[metric, names.get(score.machine, score.machine)].append(score)
    return readings | {key: _speed(key[0], scores) for key, scores in timed.items()}


def _speed(metric: Metric, scores: list[Score]) -> Reading:
    seconds = [score.train_s or math.inf for score in scores]
    rates = [score.images_per_s or 1 / took for score, took in zip(scores, seconds, strict=True)]
    values = tuple(map(math.log, rates))
    load = fmean([score.others_share for score in scores])
    return Reading(metric, values, fmean(values), load=load, seconds=fmean(seconds))
