"""How far a mean over seeds can move by chance. docs/upgrading.md gives the method."""

import functools
import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple

from scipy.special import stdtrit

FALSE_ALARMS = 0.005
_PRIOR_SEEDS = 4  # the assumed variance counts as this many degrees of freedom
_FEW_SAMPLES = 4  # so few can all fall to one side by chance
_SPEED_NOISE = 0.25  # timings on one machine differ by this much from hour to hour


class Spread(NamedTuple):
    """What some trainings show of chance. Each of them has a value for each seed."""

    seeds: int
    trainings: int
    of_runs: float
    of_trainings: float

    def margin(self, new_seeds: int, assumed_variance: float) -> float:
        """Trainings may be near copies of each other, so more of them never count as more seeds."""
        of_runs = _pooled(self.of_runs, self.seeds, assumed_variance)
        variance = max(
            of_runs * (1 / self.seeds + 1 / new_seeds), self.of_trainings * (1 + 1 / self.trainings)
        )
        return _quantile(self.seeds + self.trainings - 2) * math.sqrt(variance)


def spread_of(trainings: Iterable[tuple[float, ...]]) -> Spread:
    distinct = set(trainings)
    of_runs = _variance([value for training in distinct for value in training])
    of_trainings = _variance([sum(training) / len(training) for training in distinct])
    return Spread(max(map(len, distinct)), len(distinct), of_runs, of_trainings)


def accuracy_margin(accuracy: float, spread: Spread, new_seeds: int, samples: int) -> float:
    """The largest drop in mean accuracy that chance explains. The new scores cannot widen it."""
    assumed = binomial_variance(accuracy, samples)
    margin = spread.margin(new_seeds, assumed)
    # A lucky baseline understates its variance, so take that at the mean of both at the margin.
    both = max(0.0, accuracy - margin * new_seeds / (spread.seeds + new_seeds))
    return spread.margin(new_seeds, max(assumed, binomial_variance(both, samples)))


def draw_margin(accuracy: float, samples: Iterable[int]) -> float:
    """What the drawing of other test sets, of these sizes, explains."""
    variance = sum(binomial_variance(accuracy, count) for count in samples)
    return NormalDist().inv_cdf(1 - FALSE_ALARMS) * math.sqrt(variance)


def paired_margin(drops: Sequence[float], disagreements: Sequence[int], samples: int) -> float:
    """For pairs of runs of one seed, given the samples on which each pair disagrees.

    By chance, each of those falls to either side. Those that cancel show the noise, so a net loss
    does not widen the margin.
    """
    cancelling = fmean(disagreements) - abs(fmean(drops)) * samples
    variance = _pooled(_variance(drops), len(drops), (cancelling + _FEW_SAMPLES) / samples**2)
    return _quantile(len(drops) - 1) * math.sqrt(variance / len(drops))


def speed_margin(spread: Spread, new_seeds: int) -> float:
    """The largest drop in the mean logarithm of speed that chance explains."""
    return math.hypot(math.log1p(-_SPEED_NOISE), spread.margin(new_seeds, 0.0))


def load_allowance(old: float, new: float) -> float:
    """The logarithm of the slowdown that other work explains, given its shares of the cores."""
    before, after = max(0.01, 1 - old), max(0.01, 1 - new)
    # A share is a mean over the job, so the old runs may have trained in a quieter spell.
    return math.log(max(1.0, min(1.0, 2 * before) / after))


def binomial_variance(accuracy: float, samples: int) -> float:
    share = (accuracy * samples + 1) / (samples + 2)  # never exactly 0 or 1
    return share * (1 - share) / samples


def _pooled(seen: float, seeds: int, assumed: float) -> float:
    """A few seeds can agree by luck, so their variance is pooled with an assumed one."""
    return max(seen, ((seeds - 1) * seen + _PRIOR_SEEDS * assumed) / (seeds - 1 + _PRIOR_SEEDS))


@functools.cache
def _quantile(freedom: int) -> float:
    return float(stdtrit(freedom + _PRIOR_SEEDS, 1 - FALSE_ALARMS))


def _variance(values: Sequence[float]) -> float:
    """`statistics.variance` works in exact fractions, which is too slow for years of nights."""
    count = len(values)
    return math.dist(values, [sum(values) / count] * count) ** 2 / max(1, count - 1)
