"""Choosing GPUs, sharing them out and examining them, with a pretend nvidia-smi."""

import os
import re
import socket
import subprocess
import sys
from unittest import mock

import pytest
from working import CHECKOUT, QUICK, Folder

from dalisuite.config.planner import Planner
from dalisuite.config.resolving import resolve
from dalisuite.environments import apptainer, gpu_doctor, machine, network, processes, slurm
from dalisuite.environments.images import COMPUTE_CAPABILITIES
from dalisuite.errors import InputError
from dalisuite.in_image.jobs import devices

BOTH = {"flax": QUICK, "paxml": {**QUICK, "framework": "paxml"}}


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    """Call it with the compute capability of each GPU that the machine is to have."""

    def forget():
        machine.visible_gpus.cache_clear()
        machine.capabilities.cache_clear()

    def have(*capabilities):
        uuids, listed = (f"GPU-{i}abc" for i in range(len(capabilities))), " ".join(capabilities)
        (tmp_path / "nvidia-smi").write_text(
            f"#!/bin/sh\ncase $1 in *uuid) set -- {' '.join(uuids)};; *cap) set -- {listed};; "
            '*) set -- 580.1;; esac\nfor each; do echo "$each"; done\n'
        )
        (tmp_path / "nvidia-smi").chmod(0o755)
        forget()

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    yield have
    forget()


def test_the_docs_table_lists_the_supported_compute_capabilities():
    page = (CHECKOUT / "docs/gpus.md").read_text()
    rows = re.findall(r"^\| (\d+)\.x \|[^|]+\| (\w+) \| (\w+) \|$", page, re.MULTILINE)
    for column, name in enumerate(["flax", "paxml"], 1):
        assert (
            tuple(int(row[0]) for row in rows if row[column] == "yes") == COMPUTE_CAPABILITIES[name]
        )


@pytest.mark.parametrize(
    "capabilities, backends",
    [
        (["6.1"], "cpu cpu"),
        (["7.0"], "gpu gpu"),
        (["8.9", "9.0"], "gpu gpu"),
        (["9.0", "10.0"], "gpu cpu"),
        (["12.0"], "gpu cpu"),
        (["13.0"], "cpu cpu"),
    ],
)
def test_auto_keeps_an_image_off_gpus_that_it_has_no_code_for(capabilities, backends):
    planner = Planner(resolve({}), len(capabilities), capabilities)
    assert [planner.backend(name) for name in ("flax-cnn", "paxml-cnn")] == backends.split()


@pytest.mark.parametrize(
    "visible, found",
    [(None, ["6.1", "9.0"]), ("1", ["9.0"]), ("GPU-0a", ["6.1"]), ("", []), ("7,1", [])],
)
def test_only_the_visible_gpus_count(gpus, monkeypatch, visible, found):
    gpus("6.1", "9.0")
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert machine.capabilities() == found


def test_gpu_is_refused_before_any_job_with_the_reason(gpus, tmp_path):
    gpus("12.0")
    folder = Folder(tmp_path / "work", BOTH, device="gpu")
    assert "the paxml image has no code for a GPU of compute" in folder.run(code=2).stderr
    assert not (folder.path / "logs").exists()


@pytest.mark.parametrize("login", [[], ["6.1"]])
def test_a_dry_run_for_slurm_ignores_the_login_nodes_gpus(gpus, tmp_path, login):
    gpus(*login)
    folder = Folder(tmp_path / "work", {"x": {**QUICK, "processes": 2, "devices": 4}}, device="gpu")
    output = folder.run("-n", "--workflow-profile", "slurm").output
    assert "gpu=4," in output and "slurm_extra=--gpus-per-task=2" in output


def test_threads_grow_with_the_gpus_unless_they_are_set(gpus, tmp_path):
    gpus(*["9.0"] * 4)
    experiments = {
        "one": QUICK,
        "four": {**QUICK, "devices": 4},
        "own": {**QUICK, "processes": 2, "threads": 3},
    }
    output = Folder(tmp_path / "work", experiments, device="auto").run("-n", "--cores=64").output
    threads = dict(re.findall(r"experiment=(\w+), seed=0\n +threads: (\d+)", output))
    assert threads == {"one": "4", "four": "16", "own": "6"}


def test_threads_are_no_part_of_a_run():
    default, set_by_user = (
        Planner(resolve({"experiments": {"flax-cnn": given}}), 0).hashes("flax-cnn")
        for given in ({}, {"threads": 9})
    )
    assert default == set_by_user


def test_nccls_variables_and_the_device_order_reach_a_job(monkeypatch):
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    assert apptainer.passed_variables()["CUDA_DEVICE_ORDER"] == "PCI_BUS_ID"
    given = {"NCCL_IB_HCA": "=mlx5_0,mlx5_1", "CUDA_DEVICE_ORDER": "FASTEST_FIRST", "SECRET": "x"}
    with mock.patch.dict(os.environ, given):
        passed = apptainer.passed_variables()
    assert [passed.get(name) for name in given] == [*given.values()][:2] + [None]


def test_a_gpu_job_captures_no_graphs_and_keeps_the_users_flags(tmp_path):
    given = {"CUDA_VISIBLE_DEVICES": "2,3", "XLA_FLAGS": "--own", "DALISUITE_CLUSTER_JOB": "1"}
    with mock.patch.dict(os.environ, given):
        devices.select_devices("gpu", 2)
        assert os.environ["XLA_FLAGS"] == "--own --xla_gpu_enable_command_buffer="


def test_jobs_claim_different_gpus_and_wait_for_a_free_one_but_not_for_ever(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = (
        "import sys; from dalisuite.in_image.jobs.devices import claim;"
        "print(*claim(['a', 'b', 'c'], int(sys.argv[1])), flush=True); input()"
    )

    def job(count):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-c", script, count], **pipes)

    first = job("2")
    assert first.stdout.readline() == "a b\n"
    with pytest.raises(InputError, match="have held 2 of the 3"):
        devices.claim(["a", "b", "c"], 2, patience_s=0)
    second = job("1")
    assert second.stdout.readline() == "c\n"
    third = job("2")
    with pytest.raises(subprocess.TimeoutExpired):
        third.communicate("\n", timeout=1)
    first.kill()
    assert third.communicate(timeout=30)[0] == "a b\n"
    second.communicate("\n")
    first.communicate()
    assert not list(tmp_path.iterdir())  # so the file system needs no locks


def test_the_doctor_outlives_a_check_that_crashes_and_gives_each_its_own_time():
    script = """case $1 in
        pixels) echo illegal address >&2; exit 134;;
        step) sleep 60;;
        crops) echo failed: too dark;;
        *) sleep 0.7; echo NCCL INFO; echo passed: fine;;
    esac"""

    def run(check):
        return gpu_doctor.run_check(["sh", "-c", script, "sh"], check, limit_s=2)

    for check, said in {
        "pixels": "the process ended with code 134: illegal address; train with",
        "step": "it hung for 2 s, or ran out of memory; try another GPU",
        "crops": "^too dark; pack with",
    }.items():
        with pytest.raises(InputError, match=said):
            run(check)
    assert [run(check) for check in ("devices", "sum", "loader")] == ["fine"] * 3


@pytest.mark.parametrize(
    "capabilities, row", [([], "GPU jobs +nvidia-smi shows no GPU"), (["6.0"], "paxml image +the")]
)
def test_the_doctor_fails_where_no_job_can_run(gpus, tmp_path, capabilities, row):
    gpus(*capabilities)
    done = Folder(tmp_path / "work", BOTH).suite("doctor", "--gpu")
    assert done.returncode == 1 and re.search(f"^fail +{row}", done.stdout, re.MULTILINE)


@pytest.mark.parametrize(
    "text, seconds",
    [("0:07", 7), ("4:00:00", 14400), ("2-01:00:30", 176430), ("UNLIMITED", None)],
)
def test_slurms_durations_are_read(text, seconds):
    assert slurm.seconds(text) == seconds


def test_a_task_needs_its_place_on_the_node_only_to_share_out_gpus(gpus, monkeypatch):
    gpus(*["9.0"] * 4)
    monkeypatch.delenv("SLURM_LOCALID", raising=False)
    assert processes._own_gpus(0) == [] and len(processes._own_gpus(4)) == 4
    with pytest.raises(InputError, match="did not set SLURM_LOCALID"):
        processes._own_gpus(2)
    monkeypatch.setenv("SLURM_LOCALID", "1")
    assert processes._own_gpus(2) == ["GPU-2abc", "GPU-3abc"]


def test_a_tasks_hosts_file_gives_this_machine_one_address():
    lines = [line.split() for line in network.hosts_file("10.1.2.3").splitlines()]
    assert [line[0] for line in lines if socket.gethostname() in line] == ["10.1.2.3"]
