"""The cores and GPUs that this process may use."""

import contextlib
import functools
import os
import re
import subprocess
from typing import Any

THREADS_PER_GPU = 4

# Run a program of this machine, and keep what it prints.
capture = functools.partial(subprocess.run, capture_output=True, text=True, errors="replace")


def cores() -> int:
    return len(os.sched_getaffinity(0))


def query_gpus(field: str) -> list[str]:
    try:
        done = capture(["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"], timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return []
    return [] if done.returncode else done.stdout.strip().splitlines()


@functools.cache
def visible_gpus() -> list[str]:
    """Each as CUDA_VISIBLE_DEVICES would name it."""
    present, chosen = query_gpus("uuid"), os.getenv("CUDA_VISIBLE_DEVICES")
    if not present or chosen is None:
        return present
    visible = []
    for name in chosen.replace(" ", "").split(","):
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


def kill_children() -> list[Any]:
    """All that this process has started, and all that those have."""
    import psutil

    children = psutil.Process().children(recursive=True)
    for process in children:
        with contextlib.suppress(psutil.Error):
            process.kill()
    return children
