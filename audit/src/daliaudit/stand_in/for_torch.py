"""The few calls of `torch.cuda` that loaders make. `torch.cuda.is_available()` stays false."""

import os
import sys
from typing import Any

from daliaudit.hooks import RANKS, around
from daliaudit.stand_in.notice import used

# These choose their accelerator by the count of GPUs, and would go on to use all of CUDA.
_TOLD_THE_TRUTH = {"torch", "lightning", "lightning_fabric", "pytorch_lightning", "transformers"}


def install(torch: Any) -> None:
    current = 0
    real_count = torch.cuda.device_count

    def is_cuda(value: Any) -> bool:
        return isinstance(value, str | torch.device) and str(value).startswith("cuda")

    def set_device(device: Any) -> None:
        nonlocal current
        used()
        current = device if isinstance(device, int) else torch.device(device).index or 0

    def device_count() -> int:
        caller = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        if caller in _TOLD_THE_TRUTH:
            return real_count()
        # One for each rank of `check` or of `torchrun`
        return int(os.environ.get(RANKS) or os.environ.get("LOCAL_WORLD_SIZE", "1"))

    def cuda(tensor: Any, *_: Any, **named: Any) -> Any:
        used()
        return tensor.to(memory_format=named.get("memory_format", torch.preserve_format))

    @around(torch.Tensor, "to")
    def to(move: Any, tensor: Any, *arguments: Any, **named: Any) -> Any:
        device = arguments[0] if arguments else named.get("device")
        if not (is_cuda(device) or type(device) is int):
            return move(tensor, *arguments, **named)
        used()
        named.pop("device", None)
        return move(tensor, "cpu", *arguments[1:], **named)

    torch.Tensor.cuda = cuda
    torch.cuda.set_device = set_device
    torch.cuda.current_device = lambda: current
    torch.cuda.device_count = device_count
    torch.cuda.synchronize = lambda device=None: None
