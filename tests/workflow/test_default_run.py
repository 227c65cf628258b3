"""Assertions on this checkout's own run, which `./suite test` brings up to date."""

import json
import zipfile
from collections import Counter

import pytest
from working import DEFAULT_RUN, RESULTS, succeed, table

from dalisuite.config.resolving import resolve
from dalisuite.datasets.origins import read_origins
from dalisuite.reports.checking import check_results

pytestmark = pytest.mark.main
CONFIG = resolve({})
RUNS = [(name, seed) for name in CONFIG.select for seed in CONFIG.experiments[name].seeds]
GATES = {"flax-mlp": 0.96, "flax-mlp-sharded": 0.96, "flax-cnn": 0.99, "paxml-cnn": 0.99}
GATES |= {"flax-example": 0.96, "paxml-example": 0.96}
TRAINED = [run for run in RUNS if not CONFIG.experiments[run[0]].is_program]


@pytest.fixture(scope="module")
def check():
    return check_results(RESULTS)


def rows_of(name, experiment, seed):
    return [
        r for r in table(RESULTS, name) if (r["experiment"], r["seed"]) == (experiment, str(seed))
    ]


@pytest.mark.parametrize("experiment, seed", RUNS)
def test_the_run_passes_its_gates(check, experiment, seed):
    (judged,) = [r for r in check.rows if (r.experiment, r.case) == (experiment, f"seed {seed}")]
    assert judged.cells["status"] == "pass" and not any(map(check.fails_on, judged.findings))
    (row,) = rows_of("accuracy", experiment, seed)
    assert row["status"] == "pass"
    if experiment in GATES:
        assert float(row["test_accuracy"]) >= GATES[experiment]
        assert row["test_samples"] == "10000"


def test_the_tables_agree_with_the_logs(check):
    assert check.findings == [] and check.warnings == 0


@pytest.mark.parametrize("experiment", ["flax-example", "paxml-example"])
def test_an_example_is_audited(experiment):
    (row,), rows = rows_of("accuracy", experiment, 0), rows_of("data_audit", experiment, 0)
    counts = {(r["split"], r["seen"], r["missing"], r["repeated"]) for r in rows}
    assert counts == {("train", "60000", "0", "0"), ("test", "10000", "0", "0")}
    assert "audit" not in row["unchecked"]


@pytest.mark.parametrize("experiment, seed", [run for run in TRAINED if run[0] in GATES])
def test_the_model_consumed_every_sample_once_per_epoch(experiment, seed):
    rows = rows_of("data_audit", experiment, seed)
    counts = {(r["split"], r["expected"], r["seen"], r["missing"], r["repeated"]) for r in rows}
    assert counts == {("train", "60000", "60000", "0", "0"), ("test", "10000", "10000", "0", "0")}
    assert len(rows) == 2 * CONFIG.experiments[experiment].epochs


@pytest.mark.parametrize("experiment, seed", TRAINED)
def test_the_logged_accuracy_is_that_of_the_predictions(experiment, seed):
    import numpy as np

    with np.load(RESULTS / "runs" / experiment / f"seed-{seed}" / "predictions.npz") as stored:
        accuracy = (stored["labels"] == stored["predicted"]).mean()
    (row,) = rows_of("accuracy", experiment, seed)
    assert float(row["test_accuracy"]) == pytest.approx(accuracy, abs=1e-6)


@pytest.mark.parametrize("experiment, seed", TRAINED)
def test_performance_and_provenance_are_recorded(experiment, seed):
    (row,) = rows_of("performance", experiment, seed)
    assert 0 < float(row["compile_s"]) < float(row["wall_s"])
    assert float(row["images_per_s"]) > 0 and 0 <= float(row["input_wait_share"]) <= 1
    record = json.loads((RESULTS / "runs" / experiment / f"seed-{seed}" / "run.json").read_text())
    assert {"nvidia-dali-cuda120", "jax", record["settings"]["framework"]} <= record[
        "packages"
    ].keys()


def test_the_report_names_the_commonest_mistake_and_an_image_that_can_be_looked_up():
    import numpy as np

    with np.load(RESULTS / "runs/flax-mlp/seed-0/predictions.npz") as stored:
        wrong = stored["labels"] != stored["predicted"]
        pairs = Counter(zip(stored["labels"][wrong], stored["predicted"][wrong], strict=True))
        worst = stored["ids"][wrong][stored["label_probability"][wrong].argmin()]
    ((label, guess), count), page = pairs.most_common(1)[0], (RESULTS / "report.html").read_text()
    assert f"<b>{label}</b> was taken for <b>{guess}</b> in {count} images" in page
    assert f"id {worst}: {read_origins(RESULTS / 'data/mnist-png/test')[worst]}" in page


def test_logs_prints_what_tensorboard_reads_of_both_frameworks():
    from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
    from tensorboard.util.tensor_util import make_ndarray

    lines = succeed("logs", RESULTS / "runs").stdout.splitlines()
    assert lines[0] == "run\tstep\ttag\tvalue"
    board = EventMultiplexer(tensor_size_guidance={"scalars": 0})
    board.AddRunsFromDirectory(str(RESULTS / "runs")).Reload()
    for run, step, tag, value in (line.split("\t") for line in lines[1:]):
        theirs = {event.step: event.tensor_proto for event in board.Tensors(run, tag)}
        assert float(value) == pytest.approx(make_ndarray(theirs[int(step)]).item())
    assert {"test/accuracy", "Metrics/accuracy"} <= {line.split("\t")[2] for line in lines}


def test_plain_snakemake_has_nothing_left_to_do():
    snakemake = ["snakemake", "--use-singularity", "-j4", "--directory", DEFAULT_RUN]
    assert "Nothing to be done" in succeed("exec", *snakemake).output


def test_snakemake_makes_its_own_report_with_captions(tmp_path):
    succeed("run", "--report", tmp_path / "report.zip", cwd=DEFAULT_RUN)
    with zipfile.ZipFile(tmp_path / "report.zip") as archive:
        assert any(name.endswith("accuracy.tsv") for name in archive.namelist())
        assert b"whether it passed" in archive.read("report/report.html")
