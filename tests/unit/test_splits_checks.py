"""The findings that follow from manifests alone, which need no run."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from scipy.stats import binomtest
from unit.datasets.making import examples, pack, write_folders

from dalisuite.checks import scores, splits, survey
from dalisuite.checks.event_logs import Logs, Point
from dalisuite.checks.evidence import Evidence
from dalisuite.checks.scores import wilson_interval
from dalisuite.config.planner import Planner
from dalisuite.config.resolving import resolve
from dalisuite.formats.findings import warning
from dalisuite.formats.kinds import sentence
from dalisuite.formats.records import Manifest, read_manifest

TRAIN, TEST, OTHER = examples(), examples(6, seed=1), examples(6, seed=2)


def manifest(samples, size_bytes=1, **more):
    return Manifest(samples, ["a"], [8, 8, 1], "raw", "", size_bytes, **more)


def found_by(check, experiment="flax-cnn", surveyed=None, **manifests):
    run = Planner(resolve({}), gpus=0).run(experiment, 0)
    return tuple(map(sentence, check(Evidence(run, Path(), None, manifests, Logs(), surveyed))))


@pytest.mark.parametrize("held, count", [(14, 1), (4, 0), (1, 1)])
def test_a_hold_out_far_from_its_share(held, count):
    train = manifest(33 - held, origin={"hold_out": {"share": 0.1}})
    found = found_by(splits.shares, train=train, validation=manifest(held))
    assert len(found) == count and all(f"0.1` took {held} of 33 images" in text for text in found)


@pytest.mark.parametrize(
    "experiment, gigabytes, count", [("flax-mlp", 100, 1), ("flax-mlp", 2, 0), ("flax-cnn", 100, 0)]
)
def test_a_shuffle_window_much_smaller_than_the_data(experiment, gigabytes, count):
    found = found_by(splits.shuffle, experiment, train=manifest(9, gigabytes << 30))
    assert len(found) == count and all("holds 1.0% of the data" in text for text in found)


def test_the_warnings_of_packing_are_repeated_once():
    packed = manifest(9, findings=[warning("packing", text="odd; very odd")])
    found = found_by(splits.from_packing, train=packed, test=manifest(9))
    assert found == ("packing: odd; very odd",)


def declared(folder, validation):
    """The pack of a source with twelve images for training and six for the test."""
    shutil.rmtree(folder / "source", ignore_errors=True)
    for name, samples in {"train": TRAIN, "test": TEST, "val": validation}.items():
        write_folders(folder / "source" / name, samples)
    pack(folder / "source", data := folder / "data")
    return data


def overlaps(data):
    manifests = {split.name: read_manifest(split) for split in data.glob("*/")}
    return found_by(splits.overlap, surveyed=survey.read_survey(data), **manifests)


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


def levels(check, surveyed, accuracy=1.0, balanced=None, **keys):
    run = Planner(resolve({"experiments": {"e": {"dataset": "mnist", **keys}}}), 0).run("e", 0)
    scored = {"test": [{"step": 1, "balanced_accuracy": balanced}]}
    record = SimpleNamespace(scores=scored, kept_step=None)
    logs = Logs({".": {"test/accuracy": [(1, Point(accuracy, 0))]}})
    manifests = {"test": manifest(sum(surveyed.test_counts)), "validation": manifest(100)}
    evidence = Evidence(run, Path(), record, manifests, logs, surveyed)
    return [finding.level.value for finding in check(evidence)]


@pytest.mark.parametrize(
    "counts, accuracy, balanced, expected",
    [
        ([200, 200], 0.51, 0.51, ["fault"]),
        ([1000] * 10, 0.102, 0.102, ["fault"]),
        ([10, 10], 0.5, 0.5, ["warning"]),  # too few to tell
        ([1] * 100, 0.0, 0.0, ["warning"]),  # it may still be three times as good as guessing
        ([200, 200], 0.6, 0.6, []),
        ([2700, 300], 0.9, 0.5, ["fault"]),  # it always names the commonest class
        ([2700, 300], 0.85, 0.85, []),  # under that class's share, and far from guessing
        ([995, 5], 0.995, 0.5, ["warning"]),  # five images cannot show a recall
        ([2700, 300], 0.85, None, ["warning"]),  # a program, which gives no predictions
        ([400, 0], 0.99, 0.99, ["warning"]),
    ],
)
def test_guessing_fails_only_where_the_test_split_shows_it(counts, accuracy, balanced, expected):
    surveyed = survey.Survey([], counts, 0)
    assert levels(scores.chance, surveyed, accuracy, balanced) == expected
    with_floor = levels(scores.chance, surveyed, accuracy, balanced, min_accuracy=0.01)
    assert with_floor == ["warning"] * len(expected)


@pytest.mark.parametrize(
    "found, held, expected",
    [(121, 211, ["fault"]), (400, 1000, ["fault"]), (12, 24, ["warning"]), (210, 1000, [])],
)
def test_twins_fail_when_they_are_clearly_over_a_third(found, held, expected):
    twins = {"test": {"found": found, "looked_at": held, "pairs": []}}
    assert levels(splits.twins, survey.Survey([], [held], 0, twins=twins)) == expected


@pytest.mark.parametrize("copies, expected", [(0, []), (10, ["warning"]), (11, ["fault"])])
def test_copies_fail_beyond_a_hundredth(copies, expected):
    assert levels(splits.overlap, survey.Survey([], [1000], copies)) == expected


@pytest.mark.parametrize("keep, expected", [("last", ["warning"]), ("best", ["fault"])])
def test_test_images_in_validation_fail_if_validation_chooses(keep, expected):
    surveyed = survey.Survey([], [100], 0, validation_in_test=50)
    assert levels(splits.overlap, surveyed, keep=keep, validation=0.1) == expected
