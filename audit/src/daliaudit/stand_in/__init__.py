"""Where there is no GPU, run a program that was written for one on the CPU."""

import functools
import glob
import os

from daliaudit import operators
from daliaudit.hooks import after_import
from daliaudit.stand_in import for_dali, for_jax, for_torch

SWITCH = "DALIAUDIT_STAND_IN"
"""The variable that turns the stand-in on with 1 and off with 0, whatever the machine has."""


def is_needed() -> bool:
    """It looks at the driver's files, since a process that has asked CUDA can no longer fork."""
    if os.environ.get(SWITCH) in ("0", "1"):
        return os.environ[SWITCH] == "1"
    has_gpu = glob.glob("/dev/nvidia[0-9]*") or os.path.exists("/dev/dxg")  # the latter in WSL
    return not has_gpu or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles")


@functools.cache
def install() -> None:
    if is_needed():
        operators.install()
        after_import("nvidia.dali", for_dali.install)
        after_import("jax.dlpack", for_jax.place_outputs)
        after_import("nvidia.dali.plugin.jax.iterator", for_jax.number_shards)
        after_import("torch", for_torch.install)
