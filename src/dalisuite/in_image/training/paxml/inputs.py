"""A DALI iterator as a Praxis input."""

import json
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
from praxis import base_input
from praxis.py_utils import NestedMap

from dalisuite.in_image.jobs import stopping
from dalisuite.in_image.training.harness.job_iterators import arrays_of, layout_for
from dalisuite.in_image.training.harness.observer import Observer
from dalisuite.loading import Batch, Preprocess


class DaliInput(base_input.BaseInput):
    """Its `name` is that of a split."""

    observer: Callable[[], Observer] = None  # type: ignore[assignment]  # Fiddle copies objects
    # Without both of these, Paxml scores one batch and calls it the test set.
    reset_for_eval: bool = True
    eval_loop_num_batches: int = -1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._job = self.observer().job
        # Across processes, each reads the shards of its own devices, of one global batch.
        layout = layout_for(jax.devices(), "pmap" if jax.process_count() == 1 else "jit")
        self._iterator = self.observer().open(self.name, layout)
        self._fetcher = ThreadPoolExecutor(1)
        self._ahead: Future[Batch] | None = None
        self._step = 0

    def get_next(self) -> NestedMap:
        return NestedMap(arrays_of(self.observer().draw(self.name, self._fetch)))

    def _fetch(self) -> Batch:
        """Paxml's step blocks on a CPU, so a thread fetches the next training batch meanwhile."""
        batch = self._ahead.result() if self._ahead else next(self._iterator)
        self._step, self._ahead = self._step + 1, None
        # Before a checkpoint, the iterator must stay where the model is.
        job, step = self._job, self._step
        may_save = job.is_due(step, job.checkpoint_interval) or stopping.may_stop(job, step)
        if self.is_training and not may_save:
            self._ahead = self._fetcher.submit(next, self._iterator)
        return batch

    def reshard_for_pmap(self, arrays: NestedMap) -> NestedMap:
        """Each shard is on its device already."""
        return arrays if jax.process_count() == 1 else jax.tree.map(_local_shards, arrays)

    def reset(self) -> None:
        super().reset()
        self._iterator.reset()

    def restore(self, checkpoint_path: Any) -> None:
        """The number of processes can have changed only where all of them have one position."""
        path = Path(checkpoint_path)
        super().restore(path if path.exists() else min(path.parent.glob("process_*")))

    def _get_state_internal(self) -> bytes:
        assert self._ahead is None, "Paxml saves at a step where no checkpoint is due"
        return json.dumps(self.observer().get_state()).encode()

    def _set_state_internal(self, state: bytes) -> None:
        position = json.loads(state)
        self.observer().set_state(position)
        self._step = position["iterator"]["step"]


def _local_shards(array: jax.Array) -> jax.Array:
    """This process's part of a global array, with the device axis that pmap takes."""
    on = {shard.device: shard.data for shard in array.addressable_shards}
    return jax.device_put_sharded([on[d] for d in jax.local_devices()], jax.local_devices())


class InputSpecs(base_input.BaseInputSpecsProvider):
    """The shapes of one device's share of a batch, from which Paxml makes the weights."""

    observer: Callable[[], Observer] = None  # type: ignore[assignment]

    def get_input_specs(self) -> NestedMap:
        job = self.observer().job
        rows = job.settings.batch_size // jax.device_count()
        height, width, channels = job.image_shape
        is_planar = Preprocess(**job.preprocess).layout == "NCHW"
        sides = (channels, height, width) if is_planar else job.image_shape
        shape = (job.frozen_features,) if job.frozen_features else sides
        return NestedMap(
            images=jax.ShapeDtypeStruct((rows, *shape), np.float32),  # as `model_input` makes them
            labels=jax.ShapeDtypeStruct((rows, job.num_classes), np.float32),
            ids=jax.ShapeDtypeStruct((rows,), np.int32),
            mask=jax.ShapeDtypeStruct((rows,), bool),
        )
