"""Groups, folds, unequal classes, the best weights, and `evaluate`."""

import csv
import json
import shutil
import statistics

import numpy as np
import pytest
from browser import WIDTHS, require_readable
from PIL import Image
from sklearn import metrics
from working import Folder, draw_images, table

CLASSES = {"sound": 54, "flawed": 12}
SMALL = {"dataset": "tiles", "epochs": 2, "batch_size": 24, "model": "mlp"}
# The validation labels are swapped, so all that a model learns makes it worse there.
BEST = {"dataset": "swapped", "epochs": 5, "batch_size": 8, "keep": "best", "learning_rate": 0.01}
BEST |= {"metric": "balanced_accuracy", "class_weights": "balanced"}
EXPERIMENTS = {
    "leaky": {**SMALL, "dataset": "shots", "epochs": 30, "accept": ["twins"]},
    "folded": {**SMALL, "folds": 2, "metric": "balanced_accuracy"},
    "flax": BEST,
    "paxml": {**BEST, "framework": "paxml", "devices": 2},
}
EXPERIMENTS["folded"]["sweep"] = {"learning_rate": [0.001]}
FOLDED = "folded.learning_rate-0.001"
DATASETS = {"shots": {"train": "data"}, "tiles": {"train": "data", "group_pattern": r"/(\w+)-"}}
DATASETS["swapped"] = {"train": "swapped"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("scores"), EXPERIMENTS, datasets=DATASETS)
    random = np.random.default_rng(0)
    for name, count in CLASSES.items():
        (folder.path / "data" / name).mkdir(parents=True)
        for tile, pattern in enumerate(random.random((count, 12, 12))):
            for shot, light in enumerate(random.uniform(200, 250, 4)):
                file = folder.path / "data" / name / f"{name}{tile}-{shot}.png"
                Image.fromarray(np.uint8(pattern * light + random.random((12, 12)) * 3)).save(file)
    draw_images(folder.path / "swapped/train", {"a": 40, "b": 16})
    draw_images(folder.path / "swapped/val", {"b": 8, "a": 8}, seed=1)
    draw_images(folder.path / "swapped/test", {"a": 20, "b": 9}, seed=2, contrast=30)
    folder.printed = folder.run().stdout
    return folder


def test_twins_are_warned_of_and_shown_until_groups_keep_them_together(folder):
    rows = folder.rows()
    assert [name for name in rows if "twins:" in rows[name]["warnings"]] == ["leaky"]
    assert float(rows["leaky"]["balanced_accuracy"]) > 0.9
    page = (folder.results / "report.html").read_text()
    assert page.count("each beside its twin") == 1 and "52 in 13 groups" in page
    assert "on 13 test groups is not clearly above" in rows[f"{FOLDED}.fold-1"]["warnings"]


def test_twins_fail_unless_accepted_and_the_report_leads_with_every_finding(folder, tmp_path):
    other = folder.copy(tmp_path / "other")
    other.change("leaky", accept=[])
    other.run(code=1)
    assert other.rows()["leaky"]["reason"].startswith("twins: ")
    report = other.results / "report.html"
    assert "each beside its twin" in report.read_text() and "Sweep folded" in report.read_text()
    for width in WIDTHS:
        layout = require_readable(report, width, tmp_path)
        assert {"fault-twins", "warning-chance"} <= set(layout.findings)
        assert layout.columns_in_view[:4] == ["Experiment", "Status", "Test accuracy", "Floor"]


def test_unequal_classes_bring_their_scores_to_the_terminal(folder):
    assert "test_accuracy  balanced_accuracy  macro_f1" in folder.printed
    for name, row in folder.rows().items():
        stored = np.load(folder.run_folder(name) / "predictions.npz")
        truth = stored["labels"], stored["predicted"]
        wanted = metrics.accuracy_score(*truth), metrics.balanced_accuracy_score(*truth)
        wanted += (metrics.f1_score(*truth, average="macro"),)
        found = [float(row[key]) for key in ("test_accuracy", "balanced_accuracy", "macro_f1")]
        assert found == pytest.approx(wanted, abs=2e-6)


def test_a_floor_on_balanced_accuracy_fails_a_run_without_training_it_again(folder, tmp_path):
    other = folder.copy(tmp_path)
    other.change("folded", min_balanced_accuracy=0.95)
    before = other.ages("results/runs/*/*/run.json")
    other.run(code=1)
    assert "balanced test accuracy" in other.rows()[f"{FOLDED}.fold-1"]["reason"]
    assert other.ages("results/runs/*/*/run.json") == before


def test_a_sweep_ranks_on_the_mean_of_the_folds(folder):
    name = FOLDED
    scores = [folder.record(f"{name}.fold-{n}")["scores"]["validation"][-1] for n in (1, 2)]
    balanced = [score["balanced_accuracy"] for score in scores]
    (ranked,) = table(folder.results, "sweep")
    assert (ranked["experiment"], ranked["metric"]) == (name, "balanced_accuracy")
    assert float(ranked["score"]) == pytest.approx(statistics.mean(balanced), abs=1e-6)
    (joined,) = (row for row in table(folder.results, "summary") if row["experiment"] == name)
    spread = statistics.stdev(score["accuracy"] for score in scores)
    assert float(joined["validation_sd"]) == pytest.approx(spread, abs=2e-6)
    assert joined["validation_sd"] in folder.printed


@pytest.mark.parametrize("framework", ["flax", "paxml"])
def test_class_weights_make_a_blind_model_take_the_classes_as_equal(tmp_path, framework):
    blind = {"dataset": "black", "framework": framework, "epochs": 60, "batch_size": 40}
    blind |= {"learning_rate": 0.03, "eval_every": 60, "class_weights": "balanced"}
    black = {"train": "black.npz", "test": "black.npz"}
    black["accept"] = ["conflicting-labels", "overlap", "chance"]
    folder = Folder(tmp_path, {"blind": blind}, datasets={"black": black})
    np.savez(tmp_path / "black.npz", x=np.zeros((50, 8, 8), np.uint8), y=[0] * 45 + [1] * 5)
    folder.run()
    chances = np.load(folder.run_folder("blind") / "predictions.npz")["label_probability"]
    assert chances == pytest.approx([0.5] * len(chances), abs=0.05)


def evaluated(folder, name, *arguments):
    done = folder.suite("evaluate", folder.run_folder(name), *arguments)
    header, figures = map(str.split, done.stdout.splitlines()[:2])
    return done, dict(zip(header, map(float, figures), strict=True))


@pytest.mark.parametrize("name", ["flax", "paxml"])
def test_the_best_weights_are_the_model_and_the_row(folder, name):
    row, scores = folder.rows()[name], folder.record(name)["scores"]["validation"]
    (kept,) = (score for score in scores if score["step"] == int(row["kept_step"]))
    assert kept["balanced_accuracy"] == max(score["balanced_accuracy"] for score in scores)
    assert (
        kept["step"] < int(row["steps"]) and float(row["validation_accuracy"]) == kept["accuracy"]
    )
    done, figures = evaluated(folder, name, "results/data/swapped/test")
    assert done.returncode == 0 and figures["accuracy"] == float(row["test_accuracy"])
    assert all(figures[key] == float(row[key]) for key in ("balanced_accuracy", "macro_f1"))
    (loss,) = (
        float(point["value"])
        for point in table(folder.results, "curves")
        if list(point.values())[:5] == [name, "0", "test", "loss", row["kept_step"]]
    )
    assert figures["loss"] == pytest.approx(loss, abs=1e-4)
    page = (folder.results / "report.html").read_text()
    assert f"The weights of step {row['kept_step']} were best" in page


def test_evaluate_puts_a_wrong_label_first_and_reports_an_unknown_class(folder, tmp_path):
    data = shutil.copytree(folder.path / "data", tmp_path / "new")
    origins = (folder.results / "data/shots/train/origins.jsonl").read_text().splitlines()
    learnt = next(name for name in map(json.loads, origins) if "sound" in name).split("/")[-1]
    (data / "sound" / learnt).rename(data / "flawed" / learnt)
    (data / "cracked").mkdir()  # it sorts first, so the other classes' numbers differ
    shutil.copy(data / "flawed" / learnt, data / "cracked")
    done, figures = evaluated(folder, "leaky", data, "--per-image", tmp_path / "rows.tsv")
    assert done.returncode == 1 and "the model has no class cracked (1)" in done.stderr
    assert figures["images"] == 264 and figures["accuracy"] > 0.95
    with open(tmp_path / "rows.tsv") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert list(rows[0]) == ["source", "label", "predicted", "probability", "loss"]
    assert rows[0]["source"].endswith(f"flawed/{learnt}") and rows[0]["predicted"] == "sound"
