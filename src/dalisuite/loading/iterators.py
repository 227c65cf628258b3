"""Masks, epochs and resuming, around the definitions in `pipelines.py`."""

from __future__ import annotations

import base64
import dataclasses
import itertools
import math
import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding

from dalisuite.errors import InputError
from dalisuite.files import value_sha256
from dalisuite.loading import pipelines
from dalisuite.loading.placement import Placement, place
from dalisuite.loading.preprocess import Preprocess
from dalisuite.records import KEY_DIGITS, read_manifest

_STATE_VERSION = 1
_PLACE_VALUES = 10 ** np.arange(KEY_DIGITS - 1, -1, -1, dtype=np.int32)


@dataclass(frozen=True)
class Batch:
    images: jax.Array
    labels: jax.Array
    """One-hot float32 in training, int32 in evaluation."""
    ids: jax.Array
    mask: jax.Array
    """False for padding, which repeats a real sample."""
    epoch: int
    crops: jax.Array | None = None
    """For random crops: top, left, height, width and whether it was flipped."""


jax.tree_util.register_pytree_node(
    Batch,
    lambda batch: ([getattr(batch, field.name) for field in dataclasses.fields(Batch)], None),
    lambda _, values: Batch(*values),
)


def training_iterator(
    folder: str | os.PathLike[str],
    batch_size: int,
    *,
    seed: int = 0,
    preprocess: Preprocess | None = None,
    devices: Sequence[Any] | None = None,
    sharding: NamedSharding | None = None,
    threads: int = 2,
    shuffle_bytes: int = 1 << 30,
) -> BatchIterator:
    """Endless shuffled batches, with each sample once in every epoch. `batch_size` is global."""
    placement = place(devices, sharding)
    return BatchIterator(
        folder, batch_size, preprocess, placement, threads, True, seed, shuffle_bytes
    )


def evaluation_iterator(
    folder: str | os.PathLike[str],
    batch_size: int,
    *,
    preprocess: Preprocess | None = None,
    devices: Sequence[Any] | None = None,
    sharding: NamedSharding | None = None,
    threads: int = 2,
) -> BatchIterator:
    """One pass in a fixed order. `reset()` starts the next."""
    return BatchIterator(folder, batch_size, preprocess, place(devices, sharding), threads, False)


class BatchIterator:
    """What `training_iterator` and `evaluation_iterator` return. `len()` is steps per epoch."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        batch_size: int,
        preprocess: Preprocess | None,
        placement: Placement,
        threads: int,
        is_training: bool,
        seed: int = 0,
        shuffle_bytes: int = 0,
    ) -> None:
        self.folder = Path(folder).resolve()
        self.manifest = read_manifest(self.folder)
        self.preprocess = preprocess or Preprocess()
        self.batch_size = batch_size
        self.is_training = is_training
        self._placement = placement
        self._refuse_impossible()
        # One pipeline for each shard, on the first device that holds it.
        self._device_of = {shard: device for device, shard in reversed(placement.shard_of.items())}
        self._threads = max(1, threads // len(self._device_of))
        record_bytes = self.manifest.size_bytes / self.manifest.samples
        if self.manifest.encoding == "raw" and record_bytes < 4096:
            self._threads = 1  # handing such records to a second thread costs more than it saves
        self._seed = seed
        self._shuffle_bytes = shuffle_bytes
        self._identity = value_sha256(
            [self.manifest.sha256, batch_size, is_training, seed]
            + [placement.num_shards, sorted(self._device_of), shuffle_bytes]
            + [dataclasses.asdict(self.preprocess)]
        )
        self._masks: dict[int, jax.Array] = {}
        self._lock = threading.Lock()
        self._step = 0
        self._open(step=0, checkpoints={})

    def __len__(self) -> int:
        return math.ceil(self.manifest.samples / self.batch_size)

    def __iter__(self) -> BatchIterator:
        return self

    def __next__(self) -> Batch:
        with self._lock:
            epoch, position = divmod(self._step, len(self))
            if epoch and not self.is_training:
                raise StopIteration
            # DALI raises StopIteration once between epochs, even with `auto_reset`.
            drawn = {shard: next(it, None) or next(it) for shard, it in self._shards.items()}
            self._step += 1

        def join(name: str, convert: Any = lambda part: part) -> jax.Array:
            return self._placement.assemble({s: convert(out[name]) for s, out in drawn.items()})

        return Batch(
            images=join("images"),
            labels=join("labels") if self.is_training else join("labels", np.ravel),
            ids=join("keys", lambda keys: (np.asarray(keys) - ord("0")) @ _PLACE_VALUES),
            mask=self._mask(position),
            epoch=epoch,
            crops=join("crops") if self.is_training and self.preprocess.crop else None,
        )

    def epoch(self) -> Iterator[Batch]:
        """The rest of this training epoch, or a whole evaluation pass."""
        if not self.is_training:
            self.reset()
        return itertools.islice(self, len(self) - self._step % len(self))

    def reset(self) -> None:
        """Go back to the first batch."""
        with self._lock:
            if self._step == len(self) and not self.is_training:
                self._step = 0
            elif self._step:  # DALI ignores a reset in the middle of an epoch
                self._open(step=0, checkpoints={})

    def get_state(self) -> dict[str, Any]:
        """This process's position, as a value that JSON can hold."""
        with self._lock:
            return {
                "format_version": _STATE_VERSION,
                "made_for": self._identity,
                "step": self._step,
                "shards": {
                    str(shard): base64.b64encode(iterator.checkpoints()[0]).decode()
                    for shard, iterator in self._shards.items()
                },
            }

    def set_state(self, state: dict[str, Any]) -> None:
        """Continue from where `get_state` was called."""
        if state.get("format_version") != _STATE_VERSION or state["made_for"] != self._identity:
            raise InputError(
                "this state comes from an iterator with other data or arguments; "
                "make the iterator as it was then, or start without the state"
            )
        checkpoints = {int(s): base64.b64decode(text) for s, text in state["shards"].items()}
        with self._lock:
            self._open(state["step"], checkpoints)

    def _refuse_impossible(self) -> None:
        samples, shards = self.manifest.samples, self._placement.num_shards
        if self.batch_size < 1 or self.batch_size % shards:
            raise InputError(
                f"a batch of {self.batch_size} does not divide among {shards} device(s); "
                f"use a positive multiple of {shards}"
            )
        if samples == 0:
            raise InputError(f"{self.folder} holds no samples; check the filter that it came from")
        if shards > samples:
            raise InputError(
                f"{self.folder} has {samples} sample(s), too few for {shards} shards; "
                "use fewer devices"
            )
        if None in self.manifest.shape and not self.preprocess.crop:
            raise InputError(
                f"the images in {self.folder} differ in size; set `crop`, or pack with a size"
            )

    def _shard_size(self, shard: int) -> int:
        samples, shards = self.manifest.samples, self._placement.num_shards
        return samples * (shard + 1) // shards - samples * shard // shards  # as DALI cuts them

    def _mask(self, position: int) -> jax.Array:
        # Only the last batch of an epoch can hold padding, so two masks serve for all.
        position = position if position == len(self) - 1 else 0
        mask = self._masks.get(position)
        if mask is None or mask.is_deleted():  # a step may have been given it as a donation
            rows = self.batch_size // self._placement.num_shards
            places = position * rows + np.arange(rows)
            parts = {shard: places < self._shard_size(shard) for shard in self._device_of}
            mask = self._masks[position] = self._placement.assemble(parts)
        return mask

    def _open(self, step: int, checkpoints: dict[int, bytes]) -> None:
        self._step = step
        self._shards: dict[int, Any] = {}  # free the old shuffle windows before filling new ones
        for shard in self._device_of:
            self._shards[shard] = self._open_shard(shard, checkpoints.get(shard))

    def _open_shard(self, shard_id: int, checkpoint: bytes | None) -> Any:
        manifest, device = self.manifest, self._device_of[shard_id]
        records_that_fit = self._shuffle_bytes * manifest.samples // manifest.size_bytes
        window = min(self._shard_size(shard_id), records_that_fit // len(self._device_of))
        shard = pipelines.Shard(
            path=str(self.folder),
            is_encoded=manifest.encoding != "raw",
            channels=manifest.channels,
            num_classes=len(manifest.classes),
            shard_id=shard_id,
            num_shards=self._placement.num_shards,
            shuffle_window=max(1, window),
            on_gpu=device.platform == "gpu",
        )
        definition = pipelines.whole_images
        if self.preprocess.crop:
            definition = pipelines.random_crops if self.is_training else pipelines.centre_crops
        return definition(
            shard,
            self.preprocess,
            self.is_training,
            batch_size=self.batch_size // shard.num_shards,
            device_id=device.local_hardware_id if shard.on_gpu else None,
            num_threads=self._threads,
            seed=int(np.random.SeedSequence([self._seed, shard_id]).generate_state(1)[0]),
            prefetch_queue_depth=4,
            enable_checkpointing=True,
            checkpoints=[checkpoint] if checkpoint else None,
        )
