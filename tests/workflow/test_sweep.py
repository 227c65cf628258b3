import pytest
from working import Folder, draw_images, table

SWEEP = {"model": "mlp", "dataset": "drawn", "epochs": 6, "batch_size": 16, "accept": ["chance"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The source declares its splits. Its test labels are swapped, so test scores would mislead."""
    experiments = {"rate": {**SWEEP, "sweep": {"learning_rate": [1e-12, 0.002]}}}
    datasets = {"drawn": {"train": "data"}}
    folder = Folder(tmp_path_factory.mktemp("sweep"), experiments, datasets=datasets)
    draw_images(folder.path / "data/train", {"a": 33, "b": 32})
    draw_images(folder.path / "data/val", {"a": 11, "b": 11}, seed=1)
    draw_images(folder.path / "data/test", {"b": 10, "a": 10}, seed=2)
    folder.printed = folder.run().stdout
    return folder


def test_a_sweep_ranks_on_validation_alone(folder):
    best, other = table(folder.results, "sweep")
    assert (best["settings"], best["rank"], other["rank"]) == ("learning_rate=0.002", "1", "2")
    chosen, passed_over = (folder.rows()[row["experiment"]] for row in (best, other))
    assert float(chosen["test_accuracy"]) < float(passed_over["test_accuracy"])
    assert float(chosen["validation_accuracy"]) == float(best["validation_accuracy"]) > 0.9
    shown = ["rate", "1", best["validation_accuracy"], "learning_rate=0.002"]
    assert shown in map(str.split, folder.printed.splitlines())
    assert folder.suite("check").returncode == 0


def test_the_sources_own_validation_split_is_used(folder):
    counts = {(row["split"], row["seen"]) for row in table(folder.results, "data_audit")}
    assert counts == {("train", "65"), ("validation", "22"), ("test", "20")}


def test_train_accuracy_is_not_that_of_a_last_window_of_few_images(folder):
    name = "rate.learning_rate-1e-12"  # it learns nothing, so each epoch has the same accuracy
    rows = [r for r in table(folder.results, "curves") if r["experiment"] == name]
    points = {
        int(r["step"]): float(r["value"])
        for r in rows
        if r["split"] + r["metric"] == "trainaccuracy"
    }
    # An epoch is four batches of 16 and one of 1, and a window is three steps.
    pooled = (points[30] * 33 + points[27] * 33) / 66
    assert float(folder.rows()[name]["train_accuracy"]) == pytest.approx(pooled, abs=1e-5)


def test_a_longer_sweep_trains_only_what_is_new(folder, tmp_path):
    longer = folder.copy(tmp_path)
    longer.change("rate", sweep={"learning_rate": [0.01, 0.002]})
    assert longer.planned() == {"rate.learning_rate-0.01"}


def test_the_report_shows_the_sweep_and_one_test_score(folder):
    page = (folder.results / "report.html").read_text()
    assert "Sweep rate" in page and "learning_rate=1e-12" in page and page.count('href="#run-') == 1
