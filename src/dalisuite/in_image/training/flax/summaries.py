"""TensorBoard scalars of a Flax run."""

import time
from collections import defaultdict
from pathlib import Path

import jax
import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from dalisuite.in_image.training.loss import Arrays
from dalisuite.loading.sharding import to_host

_SUMS = ("loss", "correct", "mask")


class Summaries:
    def __init__(self, folder: Path) -> None:
        self._writer = EventFileWriter(str(folder)) if jax.process_index() == 0 else None
        self._unwritten: dict[str, list[Arrays]] = defaultdict(list)

    def add(self, split: str, out: Arrays) -> None:
        """`out` holds a step's sums of `loss` and `correct`, and its `mask`."""
        self._unwritten[split].append(out)

    def write(self, split: str, step: int) -> None:
        """Log the means over the steps that were added since the last call."""
        steps = self._unwritten.pop(split)
        sums = [[to_host(out[key]).sum(dtype=np.float64) for key in _SUMS] for out in steps]
        loss, correct, samples = np.sum(sums, axis=0)
        event = Event(step=step, wall_time=time.time())
        scalars = {"loss": loss / samples, "accuracy": correct / samples, "samples": samples}
        for name, value in scalars.items():
            event.summary.value.add(tag=f"{split}/{name}", simple_value=value)
        if self._writer:
            self._writer.add_event(event)
            self._writer.flush()  # before any checkpoint of this step

    def close(self) -> None:
        if self._writer:
            self._writer.close()
