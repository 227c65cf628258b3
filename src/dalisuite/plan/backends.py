"""Whether an experiment trains on GPUs or on the CPU, and why."""

from collections.abc import Sequence
from typing import Any

from dalisuite.plan.config_files import Config
from dalisuite.runtime.generations import misfit
from dalisuite.runtime.images import Image


def may_use_gpu(config: Config, gpus: int) -> bool:
    return config["device"] == "gpu" or (config["device"] == "auto" and gpus > 0)


def flavour(config: Config, gpus: int) -> str:
    chosen = config["images"]["flavour"]
    if chosen != "auto":
        return chosen
    return "cuda" if may_use_gpu(config, gpus) else "cpu"


def obstacle(
    experiment: dict[str, Any], image: Image, gpus: int, capabilities: Sequence[str]
) -> str | None:
    """What keeps an experiment off a machine's GPUs, and the remedy."""
    if image.flavour == "cpu":
        return "its image has no CUDA; set `images.flavour` to auto"
    if gpus == 0:
        return "nvidia-smi shows no GPU; `dalisuite doctor` says more"
    if gpus < experiment["devices"]:
        return (
            f"it has `devices: {experiment['devices']}` and this machine has {gpus} GPU(s); "
            "to run it on GPUs, lower its `devices` or add GPUs"
        )
    return misfit(image, capabilities)
