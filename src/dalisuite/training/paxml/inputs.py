"""A DALI iterator as a Praxis input."""

import json
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from praxis import base_input
from praxis.py_utils import NestedMap

from dalisuite.jobs import stopping
from dalisuite.loading import Batch, Preprocess
from dalisuite.training.harness.iterators import arrays_of, open_split
from dalisuite.training.harness.observer import Observer


class DaliInput(base_input.BaseInput):
    """Its `name` is that of a split."""

    observer: Callable[[], Observer] = None  # type: ignore[assignment]  # Fiddle copies objects
    # Without both of these, Paxml scores one batch and calls it the test set.
    reset_for_eval: bool = True
    eval_loop_num_batches: int = -1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._job = self.observer().job
        self._iterator = open_split(self._job, self.name, **_layout())
        self.observer().watch(self.name, self._iterator)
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
        position = {"iterator": self._iterator.get_state(), "audit": self.observer().get_state()}
        return json.dumps(position).encode()

    def _set_state_internal(self, state: bytes) -> None:
        position = json.loads(state)
        self._iterator.set_state(position["iterator"])
        self.observer().set_state(position["audit"])
        self._step = position["iterator"]["step"]


def _layout() -> dict[str, Any]:
    """Across processes, each reads the shards of its own devices, of one global batch."""
    if jax.process_count() == 1:
        return {"devices": jax.local_devices()}
    return {"sharding": NamedSharding(Mesh(np.array(jax.devices()), "data"), PartitionSpec("data"))}


def _local_shards(array: jax.Array) -> jax.Array:
    """This process's part of a global array, with the device axis that pmap takes."""
    on = {shard.device: shard.data for shard in array.addressable_shards}
    return jax.device_put_sharded([on[d] for d in jax.local_devices()], jax.local_devices())


class InputSpecs(base_input.BaseInputSpecsProvider):
    """The shapes of one device's share of a batch, from which Paxml makes the weights."""

    observer: Callable[[], Observer] = None  # type: ignore[assignment]

    def get_input_specs(self) -> NestedMap:
        job = self.observer().job
        rows, preprocess = (
            job.settings.batch_size // jax.device_count(),
            Preprocess(**job.preprocess),
        )
        height, width, channels = job.image_shape
        channels = 4 if preprocess.pad_channels else channels
        sides = (
            (height, width, channels) if preprocess.layout == "NHWC" else (channels, height, width)
        )
        images = jax.ShapeDtypeStruct((rows, *sides), np.dtype(preprocess.dtype))
        if job.frozen_features:
            images = jax.ShapeDtypeStruct((rows, job.frozen_features), np.float32)
        return NestedMap(
            images=images,
            labels=jax.ShapeDtypeStruct((rows, job.num_classes), np.float32),
            ids=jax.ShapeDtypeStruct((rows,), np.int32),
            mask=jax.ShapeDtypeStruct((rows,), bool),
        )
