"""Orbax checkpoints of the model, the optimiser and where the input stands."""

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from jax.experimental.multihost_utils import process_allgather

from dalisuite.errors import InputError
from dalisuite.formats import versioned

_FORMAT_VERSION = 1


class Checkpoints:
    def __init__(self, folder: Path, inputs: Any) -> None:
        """`inputs` has `get_state` and `set_state`, and is saved beside the model."""
        self._inputs = inputs
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2,
            step_prefix="checkpoint",  # named as Paxml names its own
            cleanup_tmp_directories=True,
        )
        self._manager = ocp.CheckpointManager(folder, options=options)

    @property
    def latest_step(self) -> int:
        return self._manager.latest_step() or 0

    def save(self, step: int, state: Any) -> None:
        positions = _of_all_processes(self._inputs.get_state())
        inputs = {"format_version": _FORMAT_VERSION, "processes": positions}
        items = ocp.args.Composite(
            state=ocp.args.StandardSave(state), input=ocp.args.JsonSave(inputs)
        )
        self._manager.save(step, args=items)

    def restore(self, or_else: Any) -> Any:
        """The last saved state, which has the shapes of `or_else`."""
        if not self.latest_step:
            return or_else
        inputs = self._read(input=ocp.args.JsonRestore())["input"]
        versioned.require_known(inputs, _FORMAT_VERSION, self._manager.directory)
        # The number of processes can have changed only where all of them have one position.
        self._inputs.set_state(inputs["processes"][jax.process_index() % len(inputs["processes"])])
        return self._read(state=ocp.args.StandardRestore(or_else))["state"]

    def _read(self, **items: Any) -> Any:
        try:
            return self._manager.restore(self.latest_step, args=ocp.args.Composite(**items))
        except Exception as error:
            raise InputError(
                f"the checkpoint of step {self.latest_step} cannot be read ({error}); "
                f"delete {self._manager.directory} to start from step 0"
            ) from error

    def close(self) -> None:
        self._manager.close()


def _of_all_processes(value: Any) -> list[Any]:
    text = json.dumps(value).encode()
    longest = int(process_allgather(np.array(len(text))).max())
    rows = process_allgather(np.frombuffer(text.ljust(longest), np.uint8))
    return [json.loads(row.tobytes()) for row in rows]
