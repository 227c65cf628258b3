"""How far a mean over seeds can move by chance. docs/upgrading.md gives the method."""

import math
import statistics
from collections.abc import Sequence

from scipy.special import ndtri, stdtrit

FALSE_ALARMS = 0.005
PRIOR_SEEDS = 4
"""The assumed variance counts as this many degrees of freedom."""
_COLLAPSE = 1 / 3
_FEW_SAMPLES = 4  # so few can all fall to one side by chance
_SPEED_NOISE = 0.25  # timings on one machine differ by this much from hour to hour


def accuracy_margin(
    old: Sequence[float], new: Sequence[float], samples: tuple[int, int], same_test: bool = True
) -> float:
    """The largest drop in mean accuracy that chance explains. The new scores cannot widen it."""
    before = statistics.mean(old)
    margin = seed_margin(old, len(new), binomial_variance(before, samples[0]))
    # A lucky baseline understates its variance, so take that at the mean of both at the margin.
    both = max(0.0, before - margin * len(new) / (len(old) + len(new)))
    margin = seed_margin(
        old, len(new), max(binomial_variance(p, samples[0]) for p in (before, both))
    )
    if not same_test:
        draws = sum(binomial_variance(before, count) for count in samples)
        margin = math.hypot(margin, ndtri(1 - FALSE_ALARMS) * math.sqrt(draws))
    return min(margin, _COLLAPSE * before)


def paired_margin(
    old: Sequence[float], new: Sequence[float], disagreements: Sequence[int], samples: int
) -> float:
    """For runs of the same seeds, given the samples on which each pair disagrees.

    By chance, each of those falls to either side. Those that cancel show the noise; a net loss
    does not widen the margin, and pairing can only narrow it.
    """
    drops = [a - b for a, b in zip(old, new, strict=True)]
    cancelling = statistics.mean(disagreements) - abs(statistics.mean(drops)) * samples
    spread = _spread(drops, (cancelling + _FEW_SAMPLES) / samples**2)
    return min(spread / math.sqrt(len(old)), accuracy_margin(old, new, (samples, samples)))


def speed_margin(old: Sequence[float], new_seeds: int) -> float:
    """The largest drop in the mean logarithm of speed that chance explains."""
    of_seeds = seed_margin([math.log(speed) for speed in old], new_seeds, 0.0)
    return math.hypot(math.log1p(-_SPEED_NOISE), of_seeds)


def nightly_accuracy_margin(nights: Sequence[Sequence[float]], seeds: int, samples: int) -> float:
    """The largest drop in mean accuracy from some nights, each a list of seeds, by chance."""
    before = statistics.fmean(map(statistics.fmean, nights))
    margin = _night_margin(nights, seeds, binomial_variance(before, samples))
    variance = max(binomial_variance(p, samples) for p in (before, max(0, before - margin / 2)))
    return min(_night_margin(nights, seeds, variance), _COLLAPSE * before)


def nightly_speed_margin(nights: Sequence[Sequence[float]], seeds: int) -> float:
    """The same for logarithms of speed."""
    return math.hypot(math.log1p(-_SPEED_NOISE), _night_margin(nights, seeds, 0.0))


def _night_margin(nights: Sequence[Sequence[float]], seeds: int, least_variance: float) -> float:
    """Nights may be copies of each other, so more of them never count as more seeds."""
    distinct = list(dict.fromkeys(map(tuple, nights)))
    old_seeds = max(map(len, distinct))
    of_runs = max(least_variance, _variance([value for night in distinct for value in night]))
    of_nights = _variance([statistics.fmean(night) for night in distinct])
    variance = max(of_runs * (1 / old_seeds + 1 / seeds), of_nights * (1 + 1 / len(distinct)))
    freedom = old_seeds - 1 + len(distinct) - 1 + PRIOR_SEEDS
    return float(stdtrit(freedom, 1 - FALSE_ALARMS)) * math.sqrt(variance)


def _variance(values: Sequence[float]) -> float:
    """`statistics.variance` works in exact fractions, which is too slow for a year of nights."""
    mean = statistics.fmean(values)
    return sum((value - mean) ** 2 for value in values) / max(1, len(values) - 1)


def load_allowance(old: Sequence[float], new: Sequence[float]) -> float:
    """The logarithm of the slowdown that other work explains, given its shares of the cores."""
    before, after = (max(0.01, 1 - statistics.fmean(shares)) for shares in (old, new))
    # A share is a mean over the job, so the old runs may have trained in a quieter spell.
    return math.log(max(1.0, min(1.0, 2 * before) / after))


def binomial_variance(accuracy: float, samples: int) -> float:
    share = (accuracy * samples + 1) / (samples + 2)  # never exactly 0 or 1
    return share * (1 - share) / samples


def seed_margin(old: Sequence[float], new_seeds: int, assumed_variance: float) -> float:
    return _spread(old, assumed_variance) * math.sqrt(1 / len(old) + 1 / new_seeds)


def _spread(values: Sequence[float], assumed_variance: float) -> float:
    """A few seeds can agree by luck, so their variance is pooled with an assumed one."""
    freedom = len(values) - 1
    seen = statistics.variance(values) if freedom else 0.0
    pooled = (freedom * seen + PRIOR_SEEDS * assumed_variance) / (freedom + PRIOR_SEEDS)
    quantile = float(stdtrit(freedom + PRIOR_SEEDS, 1 - FALSE_ALARMS))
    return quantile * math.sqrt(max(seen, pooled))
