"""Real faults in real runs turn the verdict red, for the right reason."""

import re

import pytest
from working import OWN, QUICK, Folder, kill, wait_until


def broken(name, **more):
    """With no floor, accuracy cannot be what catches it."""
    model = f"{OWN}/faults.py:{name}"
    return {**QUICK, "model": model, "min_accuracy": 0, **more}


PLAIN = {**QUICK, "model": "mlp"}
PAXML = {**QUICK, "framework": "paxml", "model": f"{OWN}/paxml_faults.py:CNN"}
FAULTS = {
    "shifted_labels": (broken("shifted_labels"), r"^audit: train sample \d+ came with label"),
    "one_shard": (
        broken("one_shard", devices=2, parallelism="pmap"),
        r"audit: train epoch 0 saw 30\d of 603",
    ),
    "no_normalising": (
        broken("no_normalising"),
        r"^audit: test sample \d+ came with pixels [^;]*$",
    ),
    "one_batch": (broken("one_batch"), r"^samples: scored 32 of 603"),
    "paxml_one_batch": (PAXML, r"^samples: scored 32 of 603"),
    "stopped_early": (
        broken("stopped_early"),
        r"^incomplete: train accuracy ends at step 19, of 38",
    ),
    "killed": (broken("killed"), r"^crashed: the job was ended by SIGKILL"),
    "diverging": ({**PLAIN, "optimizer": "sgd", "learning_rate": 1e12}, r"^non-finite: train loss"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    experiments = {name: settings for name, (settings, _) in FAULTS.items()} | {"sound": PLAIN}
    folder = Folder(tmp_path_factory.mktemp("faults"), experiments)
    folder.run(code=1)
    return folder


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_caught(folder, fault):
    row = folder.rows()[fault]
    assert row["status"] == "fail" and re.search(FAULTS[fault][1], row["reason"]), row["reason"]


def test_failed_runs_hide_no_other_and_are_tried_again(folder):
    assert folder.rows()["sound"]["status"] == "pass"
    assert folder.suite("check").returncode == 1
    assert "FAIL: 1 of 9 runs pass" in (folder.results / "report.html").read_text()
    assert folder.planned() == set(FAULTS)


def test_the_log_of_a_killed_job_says_so(folder):
    assert "was ended by SIGKILL" in (folder.path / "logs/train/killed/seed-0.log").read_text()


def test_neither_a_crash_nor_a_kill_leaves_a_green_table_or_loses_the_last_run(tmp_path):
    folder = Folder(tmp_path, {"crashing": broken("crashing")})
    folder.run()
    finished = (folder.run_folder("crashing") / "run.json").read_text()
    process = folder.start("--forcerun", "train_flax")
    wait_until((folder.run_folder("crashing") / "unfinished.json").exists, process)
    kill(process)
    assert not list(folder.results.glob("tables/*")) and folder.suite("check").returncode == 1

    (tmp_path / "crash-now").touch()
    folder.change("crashing", epochs=1)
    folder.run(code=1)
    reason = folder.rows()["crashing"]["reason"]
    assert reason.startswith("crashed: RuntimeError: told to crash")
    assert "the last finished run is in results/previous/crashing/seed-0" in reason
    assert not (folder.results / "passed.txt").exists()

    folder.change("crashing", epochs=2)
    folder.run()  # it would crash, so it passes only by taking the kept run back
    assert (folder.run_folder("crashing") / "run.json").read_text() == finished
