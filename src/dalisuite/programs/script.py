"""Run a user's own training program as a job."""

import os
import re
import subprocess
import sys
from typing import Any

from dalisuite.errors import InputError
from dalisuite.jobs import machine
from dalisuite.jobs.installed import installed_packages
from dalisuite.jobs.job import Job
from dalisuite.paths import PACKAGE

_PACKAGES = re.compile(r"jax|jaxlib|nvidia.dali.*|flax|optax|numpy|paxml|praxis|tensorflow")


def run(job: Job) -> dict[str, Any]:
    """The run's part of `run.json`. It has no audit, since nothing here sees the batches."""
    file, load_before = job.named_files["script"], machine.load()
    (job.folder / "logs").mkdir()
    command = [sys.executable, "-s", "-u", "-B", file]
    command += ["--train", str(job.splits["train"]), "--test", str(job.splits["test"])]
    command += ["--logdir", str(job.folder / "logs"), "--seed", str(job.seed), *job.given["args"]]
    # An image of the user's own may rely on PYTHONPATH, and ours ignore it.
    inherited = "" if sys.flags.isolated else os.environ.get("PYTHONPATH", "")
    path = os.pathsep.join(filter(None, [str(PACKAGE.parent), inherited]))
    last_line = ""
    with subprocess.Popen(
        command,
        env={**os.environ, "PYTHONPATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as program:
        for line in program.stdout or ():
            sys.stderr.write(line)
            last_line = line.strip() or last_line
            if progress := re.match(r"step \d+ of \d+", line):
                print(f"{job.name}: {progress[0]}", flush=True)
    if program.returncode:
        raise InputError(f"{file} ended with code {program.returncode}: {last_line}")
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
        "machine": machine.machine(load_before),
        "timing": machine.process(),
    }
