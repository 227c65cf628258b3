"""The cores and GPUs that this process may use."""

import functools
import os
import re
import shutil
import subprocess

THREADS_PER_GPU = 4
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


@functools.cache
def capabilities() -> list[str]:
    """The different compute capabilities of the visible GPUs, such as `8.6`."""
    visible = visible_gpus()
    present = enumerate(zip(query_gpus("uuid"), query_gpus("compute_cap"), strict=False))
    found = {
        capability
        for index, (uuid, capability) in present
        # A UUID may be shortened, and that of a MIG slice does not say which GPU it is of.
        if any(n == str(index) or uuid.startswith(n) or n.startswith("MIG-") for n in visible)
    }
    return sorted(capability for capability in found if re.fullmatch(r"\d+\.\d+", capability))


def planned(is_main_process: bool) -> tuple[int, list[str]]:
    """How many GPUs the plan is for, and their capabilities.

    A cluster job reads the Snakefile again on its node, and must arrive at the same plan.
    """
    if is_main_process or _PLANNED_GPUS not in os.environ:
        os.environ[_PLANNED_GPUS] = " ".join([str(len(visible_gpus())), *capabilities()])
    count, *found = os.environ[_PLANNED_GPUS].split()
    return int(count), found
