"""The workflow on a real Slurm of two nodes. Its GPUs are pretend, so training is on the CPU."""

import contextlib
import re
import time

import psutil
import pytest
from cluster import running
from working import QUICK, Folder, table, wait_until

pytestmark = pytest.mark.slow
PROFILE = ["--workflow-profile", "slurm", "--seconds-between-status-checks=2"]
LONGER = {**QUICK, "epochs": 12, "eval_every": 6, "checkpoint_every": 20, "min_accuracy": 0.85}


@pytest.fixture(scope="module")
def slurm():
    with running() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def packed(slurm, tmp_path_factory):
    """The nodes reach no network, so the images and the data are fetched outside them."""
    folder = Folder(tmp_path_factory.mktemp("packed"), {"x": QUICK})
    folder.run("results/data/digits/survey.json")
    folder.suite("python", "flax", "-V")
    folder.suite("python", "paxml", "-V")
    return folder


def folder_on(slurm, packed, path, experiments, **config):
    packed.copy(path)
    return Folder(path, experiments, checkout=slurm.checkout, **config)


def jobs_of(slurm, folder, experiment):
    jobs = slurm.ask("scontrol", "--oneliner", "show", "job").splitlines()
    ours = [job for job in jobs if f"WorkDir={folder.path} " in job and f"_{experiment}_0" in job]
    return [dict(re.findall(r"(\w+)=(\S+)", job)) for job in ours]


def processes_of(folder, word):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            has_word = any(each.startswith(word) for each in process.cmdline())
            if has_word and process.cwd() == str(folder.path):
                found.append(process)
    return found


@pytest.fixture(scope="module")
def cuda_image(packed):
    packed.run("--until", "image", "--config", "images={flavour: cuda}")


@pytest.mark.parametrize("login_gpus", ["0", "1"])
def test_jobs_get_their_gpus_whatever_the_login_node_has(
    slurm, packed, cuda_image, tmp_path, login_gpus
):
    experiments = {"pair": {**QUICK, "devices": 2}, "eight": {**QUICK, "processes": 8}}
    folder = folder_on(slurm, packed, tmp_path, experiments, device="gpu")
    extra = ["--default-resources", "slurm_extra='--nice=7'"]
    folder.run(*extra, *PROFILE, code=1, LOGIN_GPUS=login_gpus)  # JAX cannot use pretend GPUs

    def places(experiment):
        log = (tmp_path / f"logs/train/{experiment}/seed-0.log").read_text()
        return sorted(re.findall(r"On (n\d), using GPU ([\d,]+)", log))

    assert [gpus for _, gpus in places("pair")] == ["0,1"]
    assert places("eight") == [(node, gpu) for node in ("n1", "n2") for gpu in "0123"]
    assert "only the cpu backend" in folder.rows()["eight"]["reason"]
    (pair,), (eight,) = jobs_of(slurm, folder, "pair"), jobs_of(slurm, folder, "eight")
    assert (pair["NumNodes"], pair["NumCPUs"]) == ("1", "8")
    assert (eight["NumNodes"], eight["NumCPUs"], eight["Nice"]) == ("2", "32", "7")


def test_a_job_on_a_gpu_that_its_image_cannot_use_says_so(slurm, packed, cuda_image, tmp_path):
    folder = folder_on(slurm, packed, tmp_path, {"old": QUICK}, device="gpu")
    folder.run(*PROFILE, code=1, NODE_CAPABILITY="6.0")
    assert "no code for a GPU of compute capability 6.0" in folder.rows()["old"]["reason"]


def test_flax_and_paxml_span_both_nodes_and_one_survives_its_time_limit(slurm, packed, tmp_path):
    experiments = {
        "flax": {**LONGER, "processes": 2},
        "paxml": {**QUICK, "processes": 2, "framework": "paxml"},
    }
    folder = Folder(tmp_path, experiments, checkout=slurm.checkout)  # so packing is submitted too
    resources = [f"train_{name}_processes:nodes=2" for name in experiments]
    resources.append("train_flax_processes:runtime=3")
    process = folder.start("--set-resources", *resources, "--retries=1", *PROFILE)

    wait_until(lambda: folder.has_checkpoint("flax"), process)
    first = jobs_of(slurm, folder, "flax")[0]["JobId"]
    trainers = [
        p for p in processes_of(folder, '{"process": ') if '"flax"' in " ".join(p.cmdline())
    ]
    trainers = [p for p in trainers if "python" in p.name()]

    def is_noticed():
        return any(tmp_path.glob(f"resources/notices/{first}-*"))

    while not is_noticed():  # let the time pass, with a breath for JAX's heartbeats
        for trainer in trainers:
            trainer.suspend()
        with contextlib.suppress(AssertionError):
            wait_until(is_noticed, process, 20)
        for trainer in trainers:
            trainer.resume()
        time.sleep(0.2)
    assert process.wait(timeout=600) == 0, (tmp_path / "started.log").read_text()[-6000:]

    stopped_at = re.search(
        r"with a checkpoint at step (\d+)", (tmp_path / "started.log").read_text()
    )
    assert folder.record("flax")["resumed_from"] == int(stopped_at[1])
    submitted = re.findall(r"submitted .*/rule_(\w+)/", (tmp_path / "started.log").read_text())
    assert {rule.partition("_")[0] for rule in submitted} == {"pack", "survey", "train"}
    for name, submissions in {"flax": 2, "paxml": 1}.items():
        assert [job["NodeList"] for job in jobs_of(slurm, folder, name)] == ["n[1-2]"] * submissions
        assert (folder.rows()[name]["status"], folder.record(name)["processes"]) == ("pass", 2)
    audit = table(folder.results, "data_audit")
    assert {(row["seen"], row["missing"], row["repeated"]) for row in audit} == {("603", "0", "0")}


@pytest.mark.parametrize("signalled, processes", [("the task", 1), ("all", 1), ("all", 2)])
def test_a_preempted_job_saves_before_it_ends(slurm, packed, tmp_path, signalled, processes):
    settings = {**LONGER, "epochs": 60, "eval_every": 1, "checkpoint_every": 100000}
    folder = folder_on(slurm, packed, tmp_path, {"x": {**settings, "processes": processes}})
    process = folder.start(*PROFILE)
    wait_until((folder.run_folder("x") / "batch.npz").exists, process)
    if signalled == "all":
        slurm.ask("scancel", jobs_of(slurm, folder, "x")[0]["JobId"])
    else:  # as Slurm does where it tracks processes by cgroups
        tasks = [p for p in processes_of(folder, "snakemake") if "slurmstepd" in p.parent().name()]
        (task,) = tasks
        task.terminate()
    assert process.wait(timeout=300) == 1
    wait_until(lambda: not processes_of(folder, "dalisuite.in_image.training"), slurm.daemons[0])
    crash = (folder.run_folder("x") / "crash.txt").read_text()
    stopped_at = int(re.search(r"with a checkpoint at step (\d+)", crash)[1])
    assert (folder.run_folder("x") / f"checkpoints/checkpoint_{stopped_at}").is_dir()
