import re

import psutil
import pytest
from working import QUICK, Folder, table, wait_until

SHARED = {**QUICK, "processes": 2, "epochs": 12, "eval_every": 4, "checkpoint_every": 20}


def test_two_processes_fail_together_then_resume_and_pass_their_audit(tmp_path):
    folder = Folder(tmp_path, {"shared": {**SHARED, "min_accuracy": 0.85}})
    process = folder.start()
    wait_until(lambda: folder.has_checkpoint("shared"), process)
    for child in psutil.Process(process.pid).children(recursive=True):
        if child.cmdline()[-1:] == ['{"process": 1}']:
            child.kill()
    assert process.wait(timeout=60) == 1  # alone, JAX would wait 100 s for a heartbeat
    assert folder.rows()["shared"]["reason"].startswith("crashed")

    folder.run()
    record = folder.record("shared")
    assert (record["processes"], record["devices"]) == (2, 2) and record["resumed_from"] > 0
    audit = table(folder.results, "data_audit")
    assert {(row["seen"], row["missing"], row["repeated"]) for row in audit} == {("603", "0", "0")}


@pytest.mark.slow
def test_paxml_in_two_processes_saves_on_sigterm_and_continues_in_one(tmp_path):
    settings = {**QUICK, "framework": "paxml", "processes": 2, "devices": 2}
    folder = Folder(tmp_path, {"shared": settings})
    process = folder.start()
    wait_until((folder.run_folder("shared") / "batch.npz").exists, process)
    for child in psutil.Process(process.pid).children(recursive=True):
        if "python" in child.name() and child.cmdline()[-1:] == ['{"process": 1}']:
            child.terminate()
    assert process.wait(timeout=300) == 1
    stopped_at = re.search(r"with a checkpoint at step (\d+)", folder.rows()["shared"]["reason"])

    folder.change("shared", processes=1)
    folder.run()
    assert folder.record("shared")["resumed_from"] == int(stopped_at[1])
    audit = table(folder.results, "data_audit")
    assert {(row["seen"], row["missing"], row["repeated"]) for row in audit} == {("603", "0", "0")}
