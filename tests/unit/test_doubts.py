"""The warnings that follow from manifests alone, which need no run."""

import json
import shutil
from pathlib import Path

import pytest
from scipy.stats import binomtest
from unit.datasets.making import examples, pack, write_folders

from dalisuite.formats.records import read_manifest
from dalisuite.plan.config import resolve
from dalisuite.plan.planner import Planner
from dalisuite.results import survey
from dalisuite.results.doubts import warnings, wilson_interval
from dalisuite.results.events import Logs
from dalisuite.results.outcome import Outcome

TRAIN, TEST, OTHER = examples(), examples(6, seed=1), examples(6, seed=2)


def warned(experiment, surveyed=None, **manifests):
    run = Planner(resolve({}), gpus=0).run(experiment, 0)
    outcome = Outcome(run, Path(), None, {"test": None, **manifests}, Logs(), surveyed)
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


def declared(folder, validation):
    """The pack of a source with twelve images for training and six for the test."""
    shutil.rmtree(folder / "source", ignore_errors=True)
    for name, samples in {"train": TRAIN, "test": TEST, "val": validation}.items():
        write_folders(folder / "source" / name, samples)
    pack(folder / "source", data := folder / "data")
    return data


def overlaps(data):
    manifests = {split.name: vars(read_manifest(split)) for split in data.glob("*/")}
    return warned("flax-cnn", survey.read_survey(data), **manifests)


@pytest.mark.parametrize(
    "validation, expected",
    [
        (OTHER, []),
        (TEST, ["6 of 6 validation images are also in the test split"]),
        (OTHER + TRAIN[:2] * 2, ["4 of 10 validation images are also in training"]),
    ],
)
def test_validation_is_held_against_both_other_splits(tmp_path, capsys, validation, expected):
    survey.write_survey(data := declared(tmp_path, validation))
    assert overlaps(data) == tuple(f"overlap: {text}" for text in expected)
    assert capsys.readouterr().err.count("validation images are") == len(expected)


def test_a_survey_without_validation_still_counts_but_is_made_again(tmp_path):
    survey.write_survey(data := declared(tmp_path, OTHER))
    assert survey.covers_all_splits(data)
    declared(tmp_path, TEST)
    assert survey.read_survey(data) is None
    stored = json.loads((data / survey.FILE).read_text())
    older = {key: value for key, value in stored.items() if "validation" not in key}
    (data / survey.FILE).write_text(json.dumps(older))
    assert survey.read_survey(data).test_counts == [2, 2, 2]
    assert not survey.covers_all_splits(data)


@pytest.mark.parametrize("right, count", [(0, 5), (13, 14), (9937, 10_000)])
def test_the_interval_is_wilsons(right, count):
    theirs = binomtest(right, count).proportion_ci(method="wilson")
    assert wilson_interval(right / count, count) == pytest.approx(tuple(theirs), abs=1e-4)
