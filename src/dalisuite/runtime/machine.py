"""The cores and GPUs that this process may use."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess

_PLANNED_GPUS = "DALISUITE_PLANNED_GPUS"


def cores() -> int:
    return len(os.sched_getaffinity(0))


def query_gpus(field: str) -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return []
    return [] if done.returncode else [line.strip() for line in done.stdout.splitlines() if line]


@functools.cache
def visible_gpus() -> list[str]:
    """Each as CUDA_VISIBLE_DEVICES would name it."""
    present = query_gpus("uuid")
    if not present or "CUDA_VISIBLE_DEVICES" not in os.environ:
        return present
    visible = []
    for name in os.environ["CUDA_VISIBLE_DEVICES"].replace(" ", "").split(","):
        if not (name.startswith(("GPU-", "MIG-")) or (name.isdigit() and int(name) < len(present))):
            break  # CUDA stops at the first entry that it does not know
        visible.append(name)
    return visible


def planned_gpus(is_main_process: bool) -> int:
    """A cluster job reads the Snakefile again on its node, and must arrive at the same plan."""
    if is_main_process or _PLANNED_GPUS not in os.environ:
        os.environ[_PLANNED_GPUS] = str(len(visible_gpus()))
    return int(os.environ[_PLANNED_GPUS])
