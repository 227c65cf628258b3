"""daliaudit's own tests: in a plain venv with PyTorch, and in both images with JAX."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from working import CHECKOUT, succeed

PACKAGES = ["nvidia-dali-cuda120==2.4.0", "torch==2.13.0", "pytest", "lmdb"]
PYTEST = ["-m", "pytest", "-q", "--tb=short", "--show-capture=no"]


def assert_all_passed(output):
    assert " passed" in output and " skipped" not in output


def test_in_a_plain_venv_with_pytorch_and_installed_from_a_git_url(tmp_path):
    plain = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}

    def run(*words, cwd=tmp_path):
        done = subprocess.run(words, cwd=cwd, env=plain, capture_output=True, text=True)
        assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
        return done.stdout

    repository, programs = tmp_path / "repository", tmp_path / "venv/bin"
    shutil.copytree(CHECKOUT / "audit", repository / "audit")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], ["commit", "--message=Add daliaudit"]):
        run(*git, *words, cwd=repository)
    run(sys.executable, "-m", "venv", "venv")
    install = [programs / "pip", "install", "--no-compile"]
    run(*install, f"git+{repository.as_uri()}#subdirectory=audit")
    installed = re.findall(r"^[\w-]+", run(programs / "pip", "freeze"), re.MULTILINE)
    assert installed == ["daliaudit", "numpy"]
    assert run(programs / "daliaudit", "--version").startswith("daliaudit 0.")
    run(*install, *PACKAGES)
    assert "--daliaudit" in run(programs / "pytest", "--help")
    options = [f"--basetemp={tmp_path / 'tests'}", "--ignore-glob=*_with_jax.py"]
    assert_all_passed(run(programs / "python", *PYTEST, *options, cwd=repository / "audit"))
    shutil.rmtree(tmp_path / "venv")  # pytest keeps its last folders, and this one is large


@pytest.mark.parametrize("image", ["flax", "paxml"])
def test_in_an_image(image, tmp_path):
    options = [f"--basetemp={tmp_path}", "--ignore-glob=*_with_pytorch.py", "audit/tests"]
    assert_all_passed(succeed("python", image, *PYTEST, *options, DALISUITE_STAND_IN="0").stdout)
