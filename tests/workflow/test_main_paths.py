"""One pass from a folder of photos to predictions, an ONNX file and a trial."""

import pytest
from index import NAME, publish
from using import draw_shapes, page_program, require_the_runs_predictions, scored
from working import Folder, succeed

pytestmark = pytest.mark.main
OWN = {
    "dataset": "shapes",
    "model": "examples/own_model.py:Attention",
    "model_args": {"width": 8},
    "augment": "examples/own_augment.py:rotate",
    "epochs": 4,
    "batch_size": 12,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    datasets = {"shapes": {"train": "photos", "size": [28, 28], "channels": 1}}
    folder = Folder(tmp_path_factory.mktemp("main"), {"own": OWN}, datasets=datasets)
    draw_shapes(folder.path / "photos")
    folder.shown = folder.run_on_a_terminal()
    return folder


def test_a_terminal_shows_what_happens_and_the_table_and_little_else(folder):
    assert "pack shapes" in folder.shown and "train_flax own 0" in folder.shown
    assert folder.rows()["own"]["status"] == "pass" and "test_accuracy" in folder.shown
    (log,) = folder.path.glob(".snakemake/log/*")
    assert "jobid" not in folder.shown and log.read_text().count("jobid") > 20
    assert "Building DAG" in folder.run_on_a_terminal("--all-output")


def test_the_model_predicts_and_exports_what_its_run_did(folder, tmp_path):
    run, test = folder.run_folder("own"), folder.results / "data/shapes/test"
    expected = scored(run, test, folder.path / "photos")
    require_the_runs_predictions(run, expected, tmp_path)
    succeed("export", run, tmp_path / "own.onnx")
    guesses = {file: guess for file, (_, guess, _) in expected.items()}
    assert page_program(0, tmp_path, tmp_path / "own.onnx", *guesses) == guesses


def test_a_package_that_changes_nothing_is_identical(folder, tmp_path):
    done = folder.suite("try", NAME, "--configfile", "my.yaml", **publish(tmp_path, "1.0"))
    assert done.returncode == 0 and "PASS: 1 identical" in done.stdout, done.output[-4000:]
