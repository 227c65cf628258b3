"""The package as pip installs it, outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from working import CHECKOUT, OWN, QUICK, Folder, copy_checkout, table

from dalisuite.environments.installers import installer_environment, tool


def without_the_host_environment():
    host = str(Path(sys.executable).parent)
    path = [folder for folder in os.environ["PATH"].split(":") if folder != host]
    return {**installer_environment(), "PATH": ":".join(path)}


def call(*command, cwd):
    subprocess.run(list(map(str, command)), cwd=cwd, env=without_the_host_environment(), check=True)


@pytest.fixture(scope="module", params=["wheel", "git"])
def programs(request, tmp_path_factory):
    root = tmp_path_factory.mktemp(request.param)
    source = copy_checkout(root / "source")
    uv = [tool("uv"), "--quiet"]  # several times as quick as pip
    call(*uv, "venv", "--python", sys.executable, root / "venv", cwd=root)
    if request.param == "wheel":
        call(
            *uv, "build", "--wheel", "--python", sys.executable, "--out-dir", root, source, cwd=root
        )
        (package,) = root.glob("*.whl")
    else:
        author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        for words in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "All"]):
            call("git", *words, cwd=source)
        package = f"git+{source.as_uri()}"
    call(*uv, "pip", "install", "--python", root / "venv", package, cwd=root)
    shutil.rmtree(source)
    return root / "venv/bin"


@pytest.mark.parametrize("programs", ["wheel"], indirect=True)
def test_a_wheel_trains_and_checks_in_an_empty_folder(programs, tmp_path):
    shutil.copy(CHECKOUT / "config/quick.yaml", tmp_path)
    call(programs / "dalisuite", "run", "--configfile", "quick.yaml", cwd=tmp_path)
    assert [row["status"] for row in table(tmp_path / "results", "accuracy")] == ["pass"]
    call(programs / "dalisuite", "check", cwd=tmp_path)


@pytest.mark.slow
def test_the_main_job_passes_in_an_empty_folder(programs, tmp_path):
    call(programs / "dalisuite", "run", cwd=tmp_path)
    assert [row["status"] for row in table(tmp_path / "results", "accuracy")] == ["pass"] * 6
    call(programs / "dalisuite", "check", cwd=tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("programs", ["wheel"], indirect=True)
def test_a_users_own_code_trains_by_files_and_yaml_alone(programs, tmp_path):
    for file in [*OWN.glob("*.py"), *CHECKOUT.glob("examples/own_*.py")]:
        shutil.copy(file, tmp_path)
    learns = {**QUICK, "epochs": 5, "min_accuracy": 0.6}
    experiments = {
        "attention": {**learns, "model": "own_model.py:Attention", "model_args": {"dropout": 0.2}},
        "linen": {**learns, "model": "linen_model.py:Normed"},
        "praxis": {**learns, "model": "praxis_layer.py:Mixed", "framework": "paxml"},
        "rotated": {**learns, "augment": "own_augment.py:rotate"},
        "script": {"dataset": "digits", "script": "nearest_mean.py", "min_accuracy": 0.6},
    }
    folder = Folder(tmp_path, experiments)
    call(programs / "dalisuite", "run", "--configfile", "my.yaml", cwd=tmp_path)
    assert [row["status"] for row in folder.rows().values()] == ["pass"] * 5


@pytest.mark.slow
@pytest.mark.parametrize("programs", ["wheel"], indirect=True)
def test_another_snakefile_uses_the_workflow_as_a_module(programs, tmp_path):
    page = (CHECKOUT / "docs/machines.md").read_text()
    (tmp_path / "Snakefile").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    call(programs / "dalisuite", "exec", "snakemake", "--use-singularity", "-j4", cwd=tmp_path)
    (row,) = table(tmp_path / "results", "accuracy")
    assert (row["experiment"], row["status"]) == ("flax-cnn", "pass")
