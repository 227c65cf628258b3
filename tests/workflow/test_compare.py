import csv
import shutil

import pytest
from working import CHECKOUT, RESULTS, Folder, draw_images, suite, table

from dalisuite.formats.findings import Level
from dalisuite.formats.kinds import sentence
from dalisuite.trials.comparing import compare_folders

REFERENCE = CHECKOUT / "results/reference"


def rewritten(folder, name, change):
    """`change` gives a row's successor, or None to keep it, or an empty one to drop it."""
    rows = [row if (new := change(row)) is None else new for row in table(folder, name)]
    with open(folder / "tables" / f"{name}.tsv", "w", newline="") as file:
        writer = csv.DictWriter(file, list(next(filter(None, rows))), delimiter="\t")
        writer.writeheader()
        writer.writerows(filter(None, rows))


def found(old, new, name="flax-cnn", level=Level.FAULT):
    findings = compare_folders(old, new, [name]).all_findings
    return [sentence(each) for each in findings if each.level is level]


def cnn(old, new):
    return {row.case: row.cells for row in compare_folders(old, new, ["flax-cnn"]).rows}


def accuracy_regressions(results):
    assert cnn(REFERENCE, results)["test accuracy"]["limit"]
    return [text for text in found(REFERENCE, results) if "images/s" not in text]


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(REFERENCE, tmp_path / "new")


@pytest.mark.main
def test_the_default_run_is_as_accurate_as_the_reference():
    assert accuracy_regressions(RESULTS) == []


@pytest.mark.slow
def test_other_seeds_pass_and_a_real_loss_of_one_point_fails(tmp_path):
    folder = Folder(tmp_path, {"flax-cnn": {"seeds": [5, 6]}})
    folder.run()
    assert accuracy_regressions(folder.results) == []

    # It still passes its own gates, so only the baseline can tell.
    folder.config["experiments"]["flax-cnn"] = {"steps": 110, "min_accuracy": 0.97}
    folder.save()
    folder.run()
    (baseline,) = [r for r in table(REFERENCE, "summary") if r["experiment"] == "flax-cnn"]
    loss = float(baseline["mean_accuracy"]) - float(folder.rows()["flax-cnn"]["test_accuracy"])
    assert 0.007 < loss < 0.014
    (regression,) = accuracy_regressions(folder.results)
    assert regression.startswith("regressed: test accuracy")
    done = suite("compare", REFERENCE, folder.results, "--only", "flax-cnn")
    assert done.returncode == 1 and "settings.steps: none -> 110" in done.stdout


def test_the_reference_holds_five_passing_seeds_and_matches_itself():
    assert {(row["seeds"], row["passed"]) for row in table(REFERENCE, "summary")} == {("5", "5")}
    assert suite("compare", REFERENCE, REFERENCE).returncode == 0


def test_a_missing_baseline_fails(copy, tmp_path):
    done = suite("compare", tmp_path / "absent", copy)
    assert done.returncode == 2 and "no plan.json" in done.stderr
    rewritten(copy, "accuracy", lambda row: {} if row["experiment"] == "flax-cnn" else None)
    assert "there is no baseline" in found(copy, REFERENCE)[0]
    assert "no row" in found(REFERENCE, copy)[0]


def test_wild_new_seeds_do_not_hide_a_collapse(copy):
    scores = ["0.1135", "0.99", "0.5", "0.1", "0.97"]
    rewritten(copy, "accuracy", lambda row: row | {"test_accuracy": scores[int(row["seed"])]})
    rows = [row for row in compare_folders(REFERENCE, copy).rows if row.case == "test accuracy"]
    assert len(rows) == 6 and all(row.findings[0].kind == "regressed" for row in rows)


def test_loss_is_compared_on_the_seeds_that_both_sides_have(copy):
    rewritten(copy, "curves", lambda row: None if row["seed"] == "0" else {})
    losses = [row["note"] for name, row in cnn(REFERENCE, copy).items() if "loss" in name]
    assert len(losses) == 2 and all("widest gap +0.0000" in line for line in losses)


def test_stale_results_of_a_working_folder_fail(tmp_path):
    script = {"dataset": "own", "script": "nearest_mean.py"}
    folder = Folder(tmp_path / "work", {"mean": script}, datasets={"own": {"train": "data"}})
    draw_images(folder.path / "data", {"dark": 20, "light": 20})
    folder.bring("nearest_mean.py")
    folder.run()
    old = shutil.copytree(folder.results, tmp_path / "old")
    assert found(old, folder.results, "mean") == []

    earlier = {"hashes.image": "0" * 64, "packages.flax": "0.1"}  # its successor never ran
    for results in (old, folder.results):
        rewritten(results, "provenance", lambda r: r | {"value": earlier.get(r["key"], r["value"])})
    (note,) = compare_folders(old, folder.results).notes
    assert note.startswith("mean: changed packages.flax: 0.1 -> ")

    folder.change("mean", args=["--noise", "1"])
    assert "stale: made with other settings" in " ".join(found(old, folder.results, "mean"))


def test_speed_is_compared_between_like_machines_only(copy):
    def slowed(row):
        return row | {"images_per_s": row["images_per_s"] and float(row["images_per_s"]) / 3}

    def untimed(row):
        if row["experiment"] == "flax-example":
            return row | dict.fromkeys(row.keys() & {"images_per_s", "train_s"}, "")

    rewritten(copy, "performance", slowed)
    (slower,) = found(REFERENCE, copy)
    speeds = cnn(REFERENCE, copy)["images/s"]
    assert "images/s" in slower and round(float(speeds["old"]) / float(speeds["new"]), 2) == 3
    rewritten(copy, "performance", untimed)
    assert "nothing to time" in found(REFERENCE, copy, "flax-example", Level.UNCHECKED)[0]
    rewritten(
        copy, "provenance", lambda r: r | {"value": "99"} if r["key"] == "machine.cores" else None
    )
    verdict = compare_folders(REFERENCE, copy)
    assert verdict.passed and "flax-cnn: changed machine.cores: 2 -> 99" in verdict.notes
    assert "the baseline ran on 2 cores" in found(REFERENCE, copy, level=Level.UNCHECKED)[0]
