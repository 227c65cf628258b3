"""Start the processes of one training job, here or by srun. If one dies, all end."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
import time

from dalisuite.runtime import apptainer


def launch(count: int, image: str, command: list[str]) -> int:
    by_srun = "SLURM_JOB_ID" in os.environ and _submitted_by_snakemake()
    host = socket.gethostname() if by_srun else "127.0.0.1"  # Slurm puts task 0 on this node
    with socket.socket() as probe:
        probe.bind((host, 0))
        command = [*command, "--coordinator", f"{host}:{probe.getsockname()[1]}"]
    if by_srun:
        task = [sys.executable, "-m", "dalisuite.runtime", "task", image, "--", *command]
        return subprocess.run(["srun", f"--ntasks={count}", "--kill-on-bad-exit", *task]).returncode

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    children = [subprocess.Popen(_in_image(image, command, index)) for index in range(count)]
    try:
        while True:
            codes = [child.poll() for child in children]
            if any(codes):
                index = next(index for index, code in enumerate(codes) if code)
                print(f"process {index} ended with code {codes[index]}", file=sys.stderr)
                return 1
            if None not in codes:
                return 0
            time.sleep(0.2)
    finally:
        _kill(children)


def become_task(image: str, command: list[str]) -> None:
    """Turn one of srun's tasks into its container."""
    line = _in_image(image, command, int(os.environ["SLURM_PROCID"]))
    os.execve(line[0], line, {**os.environ, **apptainer.passed_variables()})


def _submitted_by_snakemake() -> bool:
    """False where a user runs the whole workflow inside one allocation."""
    return os.environ.get("DALISUITE_CLUSTER_JOB") == "1"


def _in_image(image: str, command: list[str], index: int) -> list[str]:
    return [*apptainer.exec_command(image), *command, "--threads", "1", "--process", str(index)]


def _kill(children: list[subprocess.Popen[bytes]]) -> None:
    import psutil

    # JAX takes SIGTERM for a notice of preemption, and trains on.
    for child in children:
        if child.poll() is None:
            for process in [*psutil.Process(child.pid).children(recursive=True), child]:
                try:
                    process.kill()
                except psutil.NoSuchProcess:
                    continue
            child.wait()
