import shutil
import signal

import numpy as np
import psutil
import pytest
from working import OWN, QUICK, Folder, draw_images, kill, slow, table, wait_until

# 38 steps to an epoch, so every checkpoint falls inside one.
LONG = {**QUICK, "batch_size": 16, "epochs": 8, "eval_every": 3, "checkpoint_every": 30}
# Each has dropout, batch norm and attention. Muon's state holds Adam's too.
OWN_MODELS = {
    "nnx": {"model": f"{OWN}/nnx_model.py:Mixed", "optimizer": "muon", "reader": "caffe2"},
    "linen": {"model": f"{OWN}/linen_model.py:Normed", "devices": 2, "augment": "shift"},
    "praxis": {"model": f"{OWN}/praxis_layer.py:Mixed", "framework": "paxml", "devices": 2},
}


def kill_after_a_checkpoint(folder, experiment):
    process = folder.start()
    wait_until(lambda: folder.has_checkpoint(experiment), process)
    kill(process)
    assert not (folder.run_folder(experiment) / "run.json").exists()


def killed_beside_unbroken(tmp_path, settings, **afterwards):
    folder = Folder(tmp_path, {"killed": settings, "unbroken": settings}, select=["killed"])
    kill_after_a_checkpoint(folder, "killed")
    folder.config["select"].append("unbroken")
    folder.change("killed", **afterwards)
    folder.run()  # past the lock of the dead Snakemake, too
    assert folder.record("killed")["resumed_from"] % 38 > 0
    assert folder.record("unbroken")["resumed_from"] == 0
    return folder


@pytest.mark.parametrize("kind", ["nnx", slow("linen"), slow("praxis")])
def test_a_killed_job_continues_and_ends_as_an_unbroken_one(tmp_path, kind):
    settings = {**LONG, **OWN_MODELS[kind], "min_accuracy": 0.6}
    folder = killed_beside_unbroken(tmp_path, settings, checkpoint_every=60)
    killed, unbroken = folder.record("killed"), folder.record("unbroken")
    assert killed["weights_sha256"] == unbroken["weights_sha256"]
    assert killed["digests"] == unbroken["digests"]
    assert len({(folder.run_folder(name) / "steps.txt").read_text() for name in folder.rows()}) == 1
    for name in ("curves", "data_audit", "accuracy"):
        rows = {"killed": [], "unbroken": []}
        for row in table(folder.results, name):
            rows[row.pop("experiment")].append(row)
        assert rows["killed"] == rows["unbroken"] != []


@pytest.mark.parametrize("framework", ["flax", "paxml"])
def test_a_job_killed_on_two_devices_continues_on_two_and_on_one(tmp_path, framework):
    from safetensors.numpy import load_file

    settings = {**LONG, "framework": framework, "devices": 2, "optimizer": "sgd", "epochs": 3}
    experiments = {"two": settings, "one": {**settings, "devices": 1}, "unbroken": settings}
    folder = Folder(tmp_path, experiments, select=["two"])
    kill_after_a_checkpoint(folder, "two")
    shutil.copytree(folder.run_folder("two"), folder.run_folder("one"))
    folder.config["select"] = list(experiments)
    folder.save()
    folder.run()
    two, one, unbroken = map(folder.record, experiments)
    assert two["resumed_from"] == one["resumed_from"] > unbroken["resumed_from"] == 0
    assert (two["weights_sha256"], one["devices"]) == (unbroken["weights_sha256"], 1)
    moved, kept = (
        load_file(folder.run_folder(name) / "model/model.safetensors") for name in ("one", "two")
    )
    assert max(np.abs(moved[name] - kept[name]).max() for name in kept) < 1e-4


@pytest.mark.parametrize("framework", ["flax", slow("paxml")])
def test_the_best_weights_from_before_a_kill_are_still_the_model(tmp_path, framework):
    """On noise, the first weights are the best: all that follows is learnt by heart."""
    settings = {"dataset": "noise", "framework": framework, "batch_size": 4, "epochs": 40}
    settings |= {"validation": 0.5, "keep": "best", "checkpoint_every": 200}
    experiments, datasets = (
        dict.fromkeys(("killed", "unbroken"), settings),
        {"noise": {"train": "a"}},
    )
    folder = Folder(tmp_path, experiments, select=["killed"], datasets=datasets)
    draw_images(tmp_path / "a", {"common": 90, "rare": 30}, contrast=0)
    kill_after_a_checkpoint(folder, "killed")
    folder.config["select"].append("unbroken")
    folder.save()
    folder.run()
    killed, unbroken = map(folder.record, experiments)
    assert killed["kept_step"] == unbroken["kept_step"] < killed["resumed_from"]
    assert killed["scores"] == unbroken["scores"]
    models = {(folder.run_folder(n) / "model/model.safetensors").read_bytes() for n in experiments}
    assert len(models) == 1 and "went on to overfit" in (folder.results / "report.html").read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_jobs_at_once_and_other_settings_start_clean(tmp_path, number):
    folder = Folder(tmp_path, {"stopped": {**LONG, "epochs": 10_000}})
    process = folder.start()
    wait_until(lambda: folder.has_checkpoint("stopped"), process)
    jobs = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    assert process.wait(timeout=60) == 1 and not psutil.wait_procs(jobs, timeout=5)[1]
    assert folder.has_checkpoint("stopped")
    if number == signal.SIGINT:
        folder.change("stopped", epochs=2)
        folder.run()
        record = folder.record("stopped")
        assert record["resumed_from"] == 0 and len(record["event_files"]) == 1


def test_a_job_ends_with_a_killed_snakemake(tmp_path):
    folder = Folder(tmp_path, {"orphan": {**LONG, "epochs": 10_000}})
    process = folder.start()
    wait_until(lambda: folder.has_checkpoint("orphan"), process)
    jobs = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.wait()
    assert not psutil.wait_procs(jobs, timeout=30)[1] and folder.has_checkpoint("orphan")
