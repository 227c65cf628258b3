"""TensorBoard scalars of a Flax run."""

import time
from collections import defaultdict
from pathlib import Path

import jax
import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from dalisuite.loading.placement import to_host


class Summaries:
    def __init__(self, folder: Path) -> None:
        self._writer = EventFileWriter(str(folder)) if jax.process_index() == 0 else None
        self._unwritten: dict[str, list[list[jax.Array]]] = defaultdict(list)

    def add(self, split: str, out: dict[str, jax.Array]) -> None:
        """`out` holds a step's sums of `loss` and `correct`, and its `mask`."""
        self._unwritten[split].append([out["loss"], out["correct"], out["mask"]])

    def write(self, split: str, step: int) -> None:
        """Log the means over the steps that were added since the last call."""
        steps = self._unwritten.pop(split)
        sums = [[to_host(array).sum(dtype=np.float64) for array in out] for out in steps]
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
