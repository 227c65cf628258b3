"""TensorBoard scalars for the Flax examples."""

from __future__ import annotations

import time
from pathlib import Path

import jax
import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from dalisuite.loading.placement import to_host


class Summaries:
    def __init__(self, folder: Path) -> None:
        self._writer = EventFileWriter(str(folder)) if jax.process_index() == 0 else None

    def write(self, split: str, step: int, sums: list[jax.Array]) -> None:
        """Log the means over some steps, each given as its sums of loss, hits and samples."""
        rows = np.stack([to_host(row) for row in sums]).reshape(-1, 3)
        loss, correct, samples = rows.sum(0, dtype=np.float64)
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
