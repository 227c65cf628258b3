import os
import re
import subprocess
import sys

import yaml
from programs import from_conda_forge
from working import CHECKOUT, succeed, suite

from dalisuite.common.digests import MEMORY
from dalisuite.config.files import read_config


def test_init_writes_a_config_that_plans_and_never_overwrites(tmp_path):
    succeed("init", cwd=tmp_path)
    assert "my-cnn" in succeed("run", "-n", "--configfile", "dalisuite.yaml", cwd=tmp_path).output
    (tmp_path / "dalisuite.yaml").write_text("mine")
    assert suite("init", cwd=tmp_path).returncode == 2
    assert (tmp_path / "dalisuite.yaml").read_text() == "mine"


def test_doctor_passes_here_and_names_each_lack(tmp_path):
    assert "user namespaces" in succeed("doctor").stdout
    config = {"device": "gpu", "datasets": {"own": {"train": "nowhere"}}}
    config["experiments"] = {"flax-cnn": {"dataset": "own"}}
    (tmp_path / "c.yaml").write_text(yaml.safe_dump(config))
    done = suite("doctor", "--configfile", "c.yaml", cwd=tmp_path, CUDA_VISIBLE_DEVICES="")
    gpu, data = [line for line in done.stdout.splitlines() if line.startswith("fail")]
    assert done.returncode == 1 and "install NVIDIA's driver" in gpu and "nowhere" in data


def test_cache_shows_and_clears_its_own_entries_alone(tmp_path):
    ours = "images/flax-cpu-0123456789ab.sandbox"
    (tmp_path / ours / "closed").mkdir(parents=True, mode=0o500)
    theirs = {"notes.txt", "images/my-jax.sif", "data/birds/1.jpg", "data/mnist/README", "tools/x"}
    for name in [*theirs, MEMORY, "data/mnist/t10k-images-idx3-ubyte"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    command = ["exec", "env", f"DALISUITE_CACHE={tmp_path}", "dalisuite", "cache"]
    assert ours in succeed(*command).stdout
    succeed(*command, "--clear")
    left = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()}
    assert left == theirs and not (tmp_path / ours).exists()


def test_every_command_is_in_the_reference():
    names = re.findall(r"^    ([a-z]+)\s", succeed("--help").stdout, re.MULTILINE)
    page = (CHECKOUT / "docs/commands.md").read_text()
    assert len(names) > 15 and [name for name in names if f"| `{name}" not in page] == []


def test_a_config_of_many_classes_reaches_its_jobs(tmp_path):
    classes = [f"n{number:08d}" for number in range(15_000)]
    config = {"datasets": {"long": {"train": "absent", "classes": classes}}}
    (tmp_path / "c.yaml").write_text(yaml.safe_dump(config))
    succeed("run", "results/plan.json", "--configfile", "c.yaml", cwd=tmp_path)
    assert classes[-1] in (tmp_path / "resources/config.json").read_text()


def test_a_terminal_gets_bars_with_a_rate_and_other_lines_as_they_are():
    program = """
import time
from dalisuite.workflow.terminal import bars
with bars():
    for step in range(1, 9):
        print(f"[red]net seed 0: step {step} of 8", flush=True)
        time.sleep(0.2)
    print("a plain [b]line")
"""
    command = [sys.executable, "-c", program]
    assert "step 3 of 8" in subprocess.run(command, capture_output=True, text=True).stdout
    ours, theirs = os.openpty()
    subprocess.run(command, stdout=theirs, stderr=theirs, env={**os.environ, "TERM": "xterm"})
    shown = os.read(ours, 1 << 16).decode()
    assert re.search(r"\[red\]net seed 0: step.*\d/8.*\d/s.*0:00:0\d", shown)
    assert "of 8" not in shown and "a plain [b]line" in shown


def test_actionlint_accepts_the_github_workflow():
    actionlint = from_conda_forge("actionlint", "1.7")
    assert subprocess.run([actionlint, ".github/workflows/suite.yml"], cwd=CHECKOUT).returncode == 0


def test_locks_hold_a_hash_for_every_pin_and_no_address():
    for lock in (CHECKOUT / "envs").glob("*.lock"):
        entries = lock.read_text().replace("\\\n", " ").splitlines()
        assert entries and all("sha256" in entry and "://" not in entry for entry in entries), lock


def test_the_conda_directive_names_what_the_host_lock_is_made_from():
    listed = read_config(CHECKOUT / "envs/host.yaml")["dependencies"]
    assert listed == (CHECKOUT / "envs/host.conda.in").read_text().split()
