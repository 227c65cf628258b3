"""Run a script, a notebook or a command as a job."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from dalisuite.errors import InputError
from dalisuite.formats import runs
from dalisuite.jobs import machine, notes
from dalisuite.jobs.installed import installed_packages
from dalisuite.jobs.job import Job
from dalisuite.paths import PACKAGE
from dalisuite.programs import findings, hooks

_PACKAGES = re.compile(r"jax|jaxlib|nvidia.dali.*|flax|optax|numpy|paxml|praxis|tensorflow")


def run(job: Job) -> dict[str, Any]:
    """The run's part of `run.json`."""
    os.environ["PATH"] += ":/usr/bin"  # for `sh`, which the `!` of a notebook looks for
    command, load_before = _command(job), machine.load()
    (job.folder / "logs").mkdir()
    with tempfile.TemporaryDirectory(prefix="dalisuite-") as scratch:
        variables = _variables(job, Path(scratch))
        code, last_line = _follow(job, command, variables)
        if code:
            name = next(iter(job.named_files.values()), command[0])
            raise _crash(job, f"{name} ended with code {code}: {last_line}", variables)
    for word in [*job.given.get("command", ()), *job.given.get("args", ())]:
        # A shell script, say, which no Python opens. A file that is new is an output.
        if os.path.isfile(file := word.rpartition("=")[2]) and not job.reads.is_new(Path(file)):
            job.reads.add(file)
    packages = installed_packages()
    return {
        "devices": job.given["devices"],
        "processes": 1,
        "versions": {
            "nvidia.dali" if "dali" in name else name: version
            for name, version in packages.items()
            if _PACKAGES.fullmatch(name)
        },
        "packages": packages,
        "audit": {},
        "watched": findings.collect(job),
        "stand_in": bool(notes.of_kind(job.folder, "stand_in")),
        "machine": machine.machine(load_before),
        "timing": machine.process(),
    }


def _command(job: Job) -> list[str]:
    if "command" in job.given:
        command = list(map(job.filled, job.given["command"]))
        if not shutil.which(command[0]):
            raise InputError(
                f"the image has no command {command[0]!r}; `command` is a list of words, and gets "
                "no shell, as in [python, -m, train]"
            )
        return command
    if "notebook" in job.given:
        runner = [sys.executable, "-s", "-m", "dalisuite.programs.notebooks"]
        return [*runner, job.named_files["notebook"], str(job.folder)]
    command = [sys.executable, "-s", job.named_files["script"]]
    command += ["--train", str(job.splits["train"]), "--test", str(job.splits["test"])]
    command += ["--logdir", str(job.folder / "logs"), "--seed", str(job.seed)]
    return command + job.given["args"]


def _variables(job: Job, scratch: Path) -> dict[str, str]:
    (extra := scratch / "db/MNIST").mkdir(parents=True)  # where NVIDIA's tutorials look
    for name, split in (("training", "train"), ("testing", "test")):
        (extra / name).symlink_to(job.splits[split].absolute())
    # An image of the user's own may rely on PYTHONPATH, and ours ignore it.
    is_theirs = not sys.flags.isolated or "PYTHONPATH" in job.given.get("env", ())
    theirs = os.environ.get("PYTHONPATH", "").split(os.pathsep) if is_theirs else []
    path = [PACKAGE / "programs/site", PACKAGE.parent, *map(os.path.abspath, filter(None, theirs))]
    reads = job.reads
    context = [str(reads.run), str(reads.working), reads.began, reads.own_folders]
    return {
        "DALI_EXTRA_PATH": str(scratch),
        "DALISUITE_STAND_IN": "1",
        "IPYTHONDIR": str(scratch / "ipython"),  # these two would write into the working folder
        "MPLCONFIGDIR": str(scratch / "matplotlib"),
        **os.environ,
        **({"DALISUITE_STAND_IN": "0"} if job.backend == "gpu" else {}),
        hooks.JOB: json.dumps([job.given.get("watch", True), *context]),
        "PYTHONPATH": os.pathsep.join(map(str, path)),
        "PYTHONNOUSERSITE": "1",
        "PYTHONUNBUFFERED": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
    }


def _follow(job: Job, command: list[str], variables: dict[str, str]) -> tuple[int, str]:
    """Its exit code and its last line. Its output goes to the job's log and to the run."""
    streams: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    last_line = ""
    with (
        open(job.folder / runs.OUTPUT, "w", encoding="utf-8") as output,
        subprocess.Popen(
            command, env=variables, stdin=subprocess.DEVNULL, errors="replace", **streams
        ) as program,
    ):
        for line in program.stdout or ():
            sys.stderr.write(line)
            output.write(line)
            last_line = line.strip() or last_line
            if progress := re.match(r"step \d+ of \d+", line):
                print(f"{job.name}: {progress[0]}", flush=True)
    return program.returncode, last_line


def _crash(job: Job, ending: str, variables: dict[str, str]) -> runs.Crash:
    if notes.of_kind(job.folder, "stand_in") and (misfit := _misfit(variables)):
        return runs.Crash(misfit, runs.Cause.STAND_IN)
    # Where a child's failure ended its parent too, the child's exception is the one that tells.
    raised = sorted(notes.of_kind(job.folder, "raised"), key=lambda note: not note["is_of_child"])
    if not raised:
        return runs.Crash(ending)
    return runs.Crash(raised[-1]["text"], runs.Cause(raised[-1]["cause"]))


def _misfit(variables: dict[str, str]) -> str | None:
    """The stand-in is at fault if a small CPU pipeline works, and its GPU twin does not."""

    def probe(device: str) -> subprocess.CompletedProcess[str]:
        apart = {**variables, hooks.JOB: "", "DALISUITE_STAND_IN": str(int(device == "gpu"))}
        command = [sys.executable, "-s", "-m", "dalisuite.programs.probe", device]
        return subprocess.run(command, env=apart, capture_output=True, text=True)

    if probe("gpu").returncode == 0 or (plain := probe("cpu")).returncode:
        return None
    return (
        f"dalisuite's stand-in for the GPU does not fit DALI {plain.stdout.strip()}, which says "
        "nothing of DALI or of the program; run it on a GPU, or upgrade dalisuite"
    )
