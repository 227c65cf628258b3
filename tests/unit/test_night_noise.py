"""Seeded simulations of nights. `pytest -s` prints the rates that docs/nightly.md gives."""

import numpy as np
import pytest
from nights import night, real, result

from dalisuite.history.nights import History
from dalisuite.history.series import judge_history
from dalisuite.history.tracks import Move
from dalisuite.regressions.readings import Metric

SCORES = [real("accuracy", "test_accuracy", name) for name in ("flax-cnn", "paxml-cnn")]
MEAN, SPREAD = SCORES[0].mean(), max(each.std(ddof=1) for each in SCORES)
SPEEDS = np.log(real("performance", "images_per_s", "flax-cnn"))


def drawn(random, nights, seeds=5, repeats=1, spread=SPREAD):
    """Each draw lasts `repeats` nights, as where runs repeat until a rounding changes."""
    scores = random.normal(MEAN, spread, (nights, seeds)).round(4)
    return scores[np.arange(nights) // repeats]


def judged(accuracies, speeds=None):
    speeds = [None] * len(accuracies) if speeds is None else speeds.tolist()
    pairs = enumerate(zip(accuracies.tolist(), speeds, strict=True))
    (series,) = judge_history(History([night(day, result(*pair)) for day, pair in pairs]))
    return series.entries


def speeds(random, nights, seeds=5):
    """Beside the real spread over seeds, each night is 5% faster or slower as a whole."""
    runs = random.normal(SPEEDS.mean(), SPEEDS.std(ddof=1), (nights, seeds))
    return np.exp(runs + random.normal(0, 0.05, (nights, 1)))


@pytest.mark.parametrize("seeds", [1, 5])
@pytest.mark.parametrize(("repeats", "spread"), [(1, SPREAD), (20, SPREAD), (1, 3 * SPREAD)])
def test_false_alarms_come_on_under_one_night_in_a_hundred(seeds, repeats, spread):
    random = np.random.default_rng(0)
    red = [
        not entry.passed
        for _ in range(40)
        for entry in judged(drawn(random, 100, seeds, repeats, spread), speeds(random, 100, seeds))
    ]
    print(f"\n{seeds} seeds, a draw in {repeats} nights, sd {spread:.5f}: {np.mean(red):.2%} red")
    assert np.mean(red) < 0.01


@pytest.mark.parametrize("repeats", [1, 100])
def test_a_step_is_caught_on_its_first_night_and_stays_red(repeats):
    random, caught = np.random.default_rng(1), []
    for start in range(1, 100):
        scores = drawn(random, 100, repeats=repeats)
        scores[start:] -= 0.003
        entries = judged(scores)
        shift = entries[start].points[Metric.ACCURACY, ""].shift
        is_red = not any(entry.passed for entry in entries[start:])
        caught.append(is_red and shift is not None and shift.move is Move.STEP)
    print(f"\nstep of 0.3 points, a draw in {repeats} nights: {np.mean(caught):.0%} caught")
    assert np.mean(caught) >= 0.9


@pytest.mark.parametrize("repeats", [1, 100])
def test_a_drift_is_caught_within_fifteen_nights(repeats):
    random, waits, moves = np.random.default_rng(2), [], []
    for start in range(1, 86):
        scores = drawn(random, 100, repeats=repeats)
        scores[start:] -= 0.0002 * np.arange(1, 101 - start)[:, None]
        entries = judged(scores)[start:]
        waits.append(next((i + 1 for i, entry in enumerate(entries) if not entry.passed), 99))
        moves += [
            p.regression.move for e in entries[14:15] for p in e.points.values() if p.regression
        ]
    caught = np.mean(np.array(waits) <= 15)
    print(f"\ndrift, a draw in {repeats} nights: {caught:.0%} caught, median {np.median(waits)}")
    assert caught >= 0.9 and moves.count(Move.DRIFT) >= 0.9 * len(waits)


def test_half_the_speed_is_caught_on_its_first_night():
    random, caught = np.random.default_rng(3), []
    for start in range(1, 41):
        timed = speeds(random, start + 1)
        timed[start] /= 2
        caught.append(not judged(drawn(random, start + 1), timed)[-1].passed)
    print(f"\nhalf the speed: {np.mean(caught):.0%} caught")
    assert np.mean(caught) >= 0.9
