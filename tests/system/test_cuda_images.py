"""What can be shown of the `cuda` images without a GPU."""

import json
import os
import re
import subprocess
import sys

import pytest
from using import RESNET
from working import CHECKOUT, QUICK, Folder

from dalisuite.config import built_in
from dalisuite.config.planner import Planner
from dalisuite.config.resolving import resolve
from dalisuite.environments import apptainer
from dalisuite.environments.build import ensure_image
from dalisuite.environments.images import COMPUTE_CAPABILITIES, choose_image

pytestmark = pytest.mark.slow


def in_image(name, *command, flags=(), cwd=CHECKOUT):
    image = ensure_image(choose_image(name, "cuda", None))
    start = apptainer.exec_command(image, *flags, home=cwd)
    return subprocess.run([*start, *map(str, command)], cwd=cwd, capture_output=True, text=True)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    experiments = {name: {**QUICK, "framework": name} for name in COMPUTE_CAPABILITIES}
    folder = Folder(tmp_path_factory.mktemp("cuda"), experiments, images={"flavour": "cuda"})
    folder.run()
    return folder


def test_both_frameworks_train_in_their_cuda_images(trained):
    assert [row["status"] for row in trained.rows().values()] == ["pass", "pass"]
    assert len(list(trained.path.glob("resources/images/*-cuda-*.json"))) == 2


@pytest.mark.parametrize("name", COMPUTE_CAPABILITIES)
def test_the_check_reads_the_supported_compute_capabilities_and_misses_a_broken_library(
    name, tmp_path
):
    (tmp_path / "empty").touch()
    broken = ["/lib64/libnppig.so.12", "/opt/env/lib/libibverbs.so.1"]
    flags = [f"--bind={tmp_path / 'empty'}:{library}" for library in broken]
    done = in_image(name, "python", "-I", "/opt/check_cuda.py", flags=flags)
    assert done.returncode == 1, done.stderr
    assert {"libnppig", "libibverbs"} <= set(re.findall(r"MISSING (\w+)", done.stdout))
    held = re.search(r"found +kernels for compute capabilities (.*)", done.stdout)[1]
    assert held.split() == [f"{major}.x" for major in COMPUTE_CAPABILITIES[name]]


def test_the_doctor_starts_an_image_whose_tools_are_not_on_the_path(tmp_path):
    """So it is after a pip install. The GPU is a pretend Blackwell, which JAX cannot find."""
    answers = "case $1 in *uuid) echo GPU-1;; *cap) echo 10.0;; *) echo 580.1;; esac"
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{answers}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    variables = {**os.environ, "PATH": f"{tmp_path}:/usr/bin:/bin"}
    variables["CUDA_VISIBLE_DEVICES"] = "GPU-1"
    command = [sys.executable, "-m", "dalisuite", "doctor", "--gpu"]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert re.search(r"fail +flax devices +RuntimeError: .*backend", done.stdout), done.stdout
    assert done.returncode == 1 and re.search(r"fail +paxml image .* 10\.0", done.stdout)


def test_each_flax_model_compiles_for_sm_80_and_sm_90(trained, monkeypatch):
    models = built_in.names("model", "flax")
    experiments = {model: {**QUICK, "model": model} for model in models}
    experiments["cnn"]["optimizer"], experiments["resnet50"]["optimizer"] = "muon", "sgd"
    experiments["narrow"] = {**QUICK, "model": "resnet18", "precision": "bfloat16"}
    for name in (RESNET, "facebook/dinov2-small"):
        tuned = {"pretrained": name, "finetune": "all", "preprocess": {"crop": 56}}
        experiments[name.split("/")[0]] = {**QUICK, **tuned, "precision": "bfloat16"}
    models = list(experiments)
    trained.config |= {"select": models, "experiments": experiments}
    trained.save()
    trained.run("--until", "weights")
    monkeypatch.chdir(trained.path)
    planner = Planner(resolve(trained.config), 0)
    jobs = [json.dumps(planner.job(model, 0)) for model in models]
    flags = [f"--bind={CHECKOUT}", f"--env=PYTHONPATH={CHECKOUT / 'src'}"]
    script = CHECKOUT / "tests/in_image/compile_for_gpu.py"
    done = in_image("flax", "python", "-B", script, *jobs, flags=flags, cwd=trained.path)
    assert done.returncode == 0, done.stderr[-6000:]
    compiled = re.findall(r"compiled (\S+) gpu (\S+) (\S+)", done.stdout)
    assert [row[:2] for row in compiled] == [(m, sm) for m in models for sm in ("sm_80", "sm_90")]
    assert {uses for model, _, uses in compiled if model in ("resnet18", "narrow")} == {"cudnn"}
