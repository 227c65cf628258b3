"""Give JAX the devices that a job asks for, and no others. Call this before importing JAX."""

import errno
import os
import socket
import sys
import time

from dalisuite.common.files import value_sha256
from dalisuite.common.hardware import gpu_variables
from dalisuite.errors import InputError


def select_devices(backend: str, count: int) -> None:
    if backend == "cpu":
        use_cpu(count)
        return
    visible = [gpu for gpu in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if gpu]
    if len(visible) < count:
        raise InputError(
            f"this job needs {count} GPU(s) and sees {len(visible)}; "
            "lower `devices`, or set `device: cpu`"
        )
    is_placed = os.environ.get("DALISUITE_CLUSTER_JOB") == "1"  # Slurm has chosen for us
    chosen = ",".join(visible[:count] if is_placed else claim(visible, count))
    print(f"On {socket.gethostname()}, using GPU {chosen}", file=sys.stderr, flush=True)
    os.environ["CUDA_VISIBLE_DEVICES"] = chosen
    use_gpus()


def use_cpu(count: int) -> None:
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    flags = os.environ.get("XLA_FLAGS", "")
    os.environ["XLA_FLAGS"] = f"{flags} --xla_force_host_platform_device_count={count}".strip()


def use_gpus() -> None:
    os.environ["JAX_PLATFORMS"] = "cuda,cpu"  # DALI hands labels and ids over on the CPU
    os.environ.update(gpu_variables(os.environ.get("XLA_FLAGS", "")))


def claim(visible: list[str], count: int, patience_s: float = 600) -> list[str]:
    """Hold `count` GPUs until this process ends. Snakemake counts GPUs but names none."""
    deadline = time.monotonic() + patience_s
    while True:
        held = {}
        for gpu in visible:
            if mark := _take(gpu):
                held[gpu] = mark
            if len(held) == count:
                for mark in held.values():
                    mark.detach()  # open until exit
                return list(held)
        for mark in held.values():
            mark.close()
        if time.monotonic() > deadline:
            raise InputError(
                f"this job needs {count} GPU(s), and for {patience_s:.0f} s other jobs of this "
                f"working folder have held {len(visible) - len(held)} of the {len(visible)}; end "
                "those left by an earlier run, and give `--resources gpu=N` no more than there are"
            )
        time.sleep(0.5)


def _take(gpu: str) -> socket.socket | None:
    """An abstract socket's name is a lock on this machine that needs no file system."""
    # Slurm may number each allocation's GPUs from 0.
    name = value_sha256([os.getcwd(), os.environ.get("SLURM_JOB_ID"), gpu])
    mark = socket.socket(socket.AF_UNIX)
    try:
        mark.bind(f"\0dalisuite-gpu-{name}")
    except OSError as error:
        mark.close()
        if error.errno == errno.EADDRINUSE:
            return None
        raise
    return mark
