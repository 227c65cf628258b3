"""How often `compare` and `try` raise an alarm, in simulation. `pytest -s` prints the rates."""

import itertools
from statistics import fmean

import numpy as np
import pytest

from dalisuite.regressions import noise
from dalisuite.regressions.comparison import Baseline, compare
from dalisuite.regressions.readings import Metric, Reading

SAMPLES, ACCURACY = 10_000, 0.9937
SEEDS = range(1, 6)
# Two MNIST CNNs, trained apart, both missed 31 test images and disagreed on 59. So would two that
# always miss 2, and each miss half of another 118.
ALWAYS_WRONG, CONTESTED = 2, 118


def compared(old, new, pairs=()):
    before, after = (Reading(Metric.ACCURACY, tuple(s), fmean(s), SAMPLES) for s in (old, new))
    return compare(Baseline([before]), after, pairs)


def alarms(old, new):
    return np.mean([compared(a, b).is_worse for a, b in zip(old, new, strict=True)])


def simulated(random, spreads, old, new, drop=0.0):
    """One comparison for each standard deviation in `spreads`."""
    scores = ACCURACY + spreads[:, None] * random.normal(size=(len(spreads), old + new))
    return alarms(scores[:, :old].tolist(), (scores[:, old:] - drop).tolist())


def test_false_alarms_come_at_about_the_stated_rate():
    random, binomial = np.random.default_rng(0), noise.binomial_variance(ACCURACY, SAMPLES)
    rates = {}
    for old, new in itertools.product(SEEDS, SEEDS):
        # Experiments differ in their spread over seeds: most lie from half to three times that.
        spreads = np.sqrt(binomial * 4 / random.chisquare(4, 1200))
        rates[old, new] = simulated(random, spreads, old, new)
    print(f"\nfalse alarms: {np.mean([*rates.values()]):.2%}, at most {max(rates.values()):.2%}")
    assert 0.4 < np.mean([*rates.values()]) / noise.FALSE_ALARMS < 1.4
    assert max(rates.values()) < 3 * noise.FALSE_ALARMS


@pytest.mark.parametrize("old, new", list(itertools.product(SEEDS, SEEDS)))
def test_a_collapse_never_passes(old, new):
    random = np.random.default_rng(1)
    for lowest in (0.985, 0.6):  # a steady baseline, and a wild one
        before = random.uniform(lowest, 0.995, (60, old))
        after = random.uniform(0.1, 0.39, (60, new))
        assert alarms(before.tolist(), after.tolist()) == 1
    one_of_them = np.full((60, new), ACCURACY)
    one_of_them[:, 0] = 0.1
    assert alarms(random.uniform(0.985, 0.995, (60, old)).tolist(), one_of_them.tolist()) == 1


def test_new_seeds_never_widen_their_own_margin():
    old, wild = [0.993, 0.994, 0.9935], [0.99, 0.2, 0.6]
    margin = compared(old, old).margin
    assert compared(old, wild).margin == margin
    assert compared(old, wild, [60, 8000, 4000]).margin <= margin


def paired_alarms(seeds, drop, trials, contested=CONTESTED):
    """The same seeds on two stacks, whose runs have no more in common than any two do."""
    random, count = np.random.default_rng(2), 0
    for _ in range(trials):
        old, new = random.random((2, seeds, contested)) < 0.5
        lost = random.poisson(drop * SAMPLES, seeds)
        before = 1 - (ALWAYS_WRONG + old.sum(1)) / SAMPLES
        after = 1 - (ALWAYS_WRONG + new.sum(1) + lost) / SAMPLES
        disagreements = ((old != new).sum(1) + lost).tolist()
        count += compared(before.tolist(), after.tolist(), disagreements).is_worse
    return count / trials


def test_five_paired_seeds_see_two_tenths_of_a_point():
    false = [paired_alarms(seeds, 0, 1000) for seeds in SEEDS]
    false += [paired_alarms(seeds, 0, 400, contested=10) for seeds in SEEDS]
    seen = [paired_alarms(seeds, 0.002, 500) for seeds in SEEDS]
    unpaired = simulated(np.random.default_rng(3), np.full(1000, 0.00074), 5, 5, drop=0.002)
    print(f"\npaired, false: {false}\npaired, 0.2 points: {seen}\nunpaired, five seeds: {unpaired}")
    assert max(false) <= noise.FALSE_ALARMS and seen[-1] >= 0.95 > unpaired


@pytest.mark.parametrize(
    "old, new, factor", [(0, 0, 1), (0.5, 0, 1), (0, 0.5, 2), (0.5, 0.5, 2), (0.9, 0.95, 4)]
)
def test_other_work_excuses_only_the_slowdown_that_it_can_cause(old, new, factor):
    assert np.exp(noise.load_allowance(old, new)) == pytest.approx(factor)
