"""Orbax checkpoints of the model, the optimiser and where the input stands."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from jax.experimental.multihost_utils import process_allgather

from dalisuite.errors import InputError

_FORMAT_VERSION = 1


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2,
            step_prefix="checkpoint",  # named as Paxml names its own
            cleanup_tmp_directories=True,
        )
        self._manager = ocp.CheckpointManager(folder, options=options)

    @property
    def latest_step(self) -> int:
        return self._manager.latest_step() or 0

    def save(self, step: int, state: Any, position: dict[str, Any]) -> None:
        """`position` is this process's own."""
        inputs = {"format_version": _FORMAT_VERSION, "processes": _of_all_processes(position)}
        items = ocp.args.Composite(
            state=ocp.args.StandardSave(state), input=ocp.args.JsonSave(inputs)
        )
        self._manager.save(step, args=items)

    def restore(self, like: Any) -> tuple[Any, dict[str, Any]]:
        items = ocp.args.Composite(
            state=ocp.args.StandardRestore(like), input=ocp.args.JsonRestore()
        )
        try:
            restored = self._manager.restore(self.latest_step, args=items)
        except Exception as error:
            raise InputError(
                f"the checkpoint of step {self.latest_step} cannot be read ({error}); "
                f"delete {self._manager.directory} to start from step 0"
            ) from error
        return restored["state"], restored["input"]["processes"][jax.process_index()]

    def close(self) -> None:
        self._manager.close()


def _of_all_processes(value: Any) -> list[Any]:
    if jax.process_count() == 1:
        return [value]
    text = json.dumps(value).encode()
    longest = int(process_allgather(np.array(len(text))).max())
    rows = process_allgather(np.frombuffer(text.ljust(longest), np.uint8))
    return [json.loads(row.tobytes()) for row in rows]
