"""Run a script, a notebook or a command as a job."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from daliaudit import collecting
from daliaudit.evidence import FOLDER, Evidence, Failure, StandIn
from daliaudit.hooks import INSTALL, SITE
from dalisuite.errors import InputError
from dalisuite.formats import runs
from dalisuite.in_image.jobs import machine, notes
from dalisuite.in_image.jobs.installed import installed_packages
from dalisuite.in_image.jobs.job import Job
from dalisuite.in_image.jobs.output import follow
from dalisuite.in_image.programs import findings, hooks
from dalisuite.paths import PACKAGE


def run(job: Job) -> dict[str, Any]:
    """The run's part of `run.json`."""
    os.environ["PATH"] += ":/usr/bin"  # for `sh`, which the `!` of a notebook looks for
    command, load_before = _command(job), machine.load()
    (job.folder / "logs").mkdir()
    with tempfile.TemporaryDirectory(prefix="dalisuite-") as scratch:
        variables = _variables(job, Path(scratch))
        if ending := follow(job, command, variables):
            name = next(iter(job.named_files.values()), command[0])
            raise _crash(job, f"{name} {ending}", variables)
        seen, speed = findings.collect(job, Evidence(variables[FOLDER]))
    return {
        "devices": job.given["devices"],
        "processes": 1,
        "packages": installed_packages(),
        "audit": {},
        **seen,
        "machine": machine.machine(load_before),
        "timing": machine.process() | speed,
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
        runner = [sys.executable, "-s", "-m", "dalisuite.in_image.programs.notebooks"]
        return [*runner, job.named_files["notebook"], str(job.folder)]
    command = [sys.executable, "-s", job.named_files["script"]]
    if job.splits:
        command += ["--train", str(job.splits["train"]), "--test", str(job.splits["test"])]
    command += ["--logdir", str(job.folder / "logs"), "--seed", str(job.seed)]
    return command + job.given["args"]


def _variables(job: Job, scratch: Path) -> dict[str, str]:
    (extra := scratch / "db/MNIST").mkdir(parents=True)  # where NVIDIA's tutorials look
    for name, split in (("training", "train"), ("testing", "test")) if job.splits else ():
        (extra / name).symlink_to(job.splits[split].absolute())
    (scratch / "audit").mkdir()
    # An image of the user's own may rely on PYTHONPATH, and ours ignore it.
    is_theirs = not sys.flags.isolated or "PYTHONPATH" in job.given.get("env", ())
    theirs = os.environ.get("PYTHONPATH", "").split(os.pathsep) if is_theirs else []
    path = [SITE, PACKAGE.parent, *map(os.path.abspath, filter(None, theirs))]
    told = {
        "watch": job.given.get("watch", True),
        "run": str(job.folder),
        "working": os.getcwd(),
        "own_folders": job.local_files.own_folders,
    }
    return {
        "DALI_EXTRA_PATH": str(scratch),
        "DALISUITE_STAND_IN": "1",
        "IPYTHONDIR": str(scratch / "ipython"),  # these two would write into the working folder
        "MPLCONFIGDIR": str(scratch / "matplotlib"),
        **os.environ,
        **({"DALISUITE_STAND_IN": "0"} if job.backend == "gpu" else {}),
        INSTALL: hooks.__name__,
        FOLDER: str(scratch / "audit"),
        collecting.DIGESTS: "1",
        hooks.JOB: json.dumps(told),
        "PYTHONPATH": os.pathsep.join(map(str, path)),
        "PYTHONNOUSERSITE": "1",
        "PYTHONUNBUFFERED": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
    }


def _crash(job: Job, ending: str, variables: dict[str, str]) -> runs.Crash:
    evidence = Evidence(variables[FOLDER])
    may_be_stand_in = any([evidence.of_kind(StandIn), evidence.of_kind(Failure)])
    if may_be_stand_in and (misfit := _misfit(variables)):
        return runs.Crash(misfit, runs.Cause.STAND_IN)
    # Where a child's failure ended its parent too, the child's exception is the one that tells.
    raised = sorted(notes.of_kind(job.folder, "raised"), key=lambda note: not note["is_of_child"])
    if not raised:
        return runs.Crash(ending)
    return runs.Crash(raised[-1]["text"], runs.Cause(raised[-1]["cause"]))


def _misfit(variables: dict[str, str]) -> str | None:
    """The stand-in is at fault if a small CPU pipeline works, and its GPU twin does not."""

    def probe(device: str) -> subprocess.CompletedProcess[str]:
        apart = {**variables, hooks.JOB: "{}", "DALISUITE_STAND_IN": str(int(device == "gpu"))}
        command = [sys.executable, "-s", "-m", "dalisuite.in_image.programs.probe", device]
        return subprocess.run(command, env=apart, capture_output=True, text=True)

    if probe("gpu").returncode == 0 or (plain := probe("cpu")).returncode:
        return None
    return (
        f"dalisuite's stand-in for the GPU does not fit DALI {plain.stdout.strip()}, which says "
        "nothing of DALI or of the program; run it on a GPU, or upgrade dalisuite"
    )
