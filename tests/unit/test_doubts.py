"""The warnings that follow from manifests alone, which need no run."""

from pathlib import Path

import pytest
from scipy.stats import binomtest

from dalisuite.plan.config import resolve
from dalisuite.plan.planner import Planner
from dalisuite.results.doubts import warnings, wilson_interval
from dalisuite.results.events import Logs
from dalisuite.results.outcome import Outcome


def warned(experiment, **manifests):
    run = Planner(resolve({}), gpus=0).run(experiment, 0)
    outcome = Outcome(run, Path(), None, {"test": None, **manifests}, Logs(), None)
    return tuple(map(str, warnings(outcome)))


@pytest.mark.parametrize("held, count", [(14, 1), (4, 0), (1, 1)])
def test_a_hold_out_far_from_its_share(held, count):
    train = {"samples": 33 - held, "origin": {"hold_out": {"share": 0.1}}}
    found = warned("flax-cnn", train=train, validation={"samples": held})
    assert len(found) == count and all(f"0.1` took {held} of 33 images" in text for text in found)


@pytest.mark.parametrize(
    "experiment, gigabytes, count", [("flax-mlp", 100, 1), ("flax-mlp", 2, 0), ("flax-cnn", 100, 0)]
)
def test_a_shuffle_window_much_smaller_than_the_data(experiment, gigabytes, count):
    found = warned(experiment, train={"samples": 9, "size_bytes": gigabytes << 30})
    assert len(found) == count and all("holds 1.0% of the data" in text for text in found)


def test_the_warnings_of_packing_are_repeated_once():
    packed = {"samples": 9, "warnings": ["labels: odd"]}
    assert warned("flax-cnn", train=packed, test=packed) == ("labels: odd",)


@pytest.mark.parametrize("right, count", [(0, 5), (13, 14), (9937, 10_000)])
def test_the_interval_is_wilsons(right, count):
    theirs = binomtest(right, count).proportion_ci(method="wilson")
    assert wilson_interval(right / count, count) == pytest.approx(tuple(theirs), abs=1e-4)
