"""The public iterators: masks, epochs and states, around a reader."""

from __future__ import annotations

import dataclasses
import itertools
import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
from jax.sharding import NamedSharding

from dalisuite.common.files import value_sha256
from dalisuite.errors import InputError
from dalisuite.formats.records import read_manifest
from dalisuite.loading import pipelines, trial
from dalisuite.loading.augmentations import AUGMENTATIONS
from dalisuite.loading.caffe2 import Caffe2Reader
from dalisuite.loading.indexed import IndexedReader
from dalisuite.loading.placement import Placement, place
from dalisuite.loading.preprocess import Preprocess
from dalisuite.loading.shard import Augment, Shard

_STATE_VERSION = 1
_READERS: dict[str, Any] = {
    "caffe2": Caffe2Reader,
    "indexed": lambda shards, _shuffle_bytes: IndexedReader(shards),
}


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
    unaugmented: jax.Array | None = None
    """With an augmentation: the uint8 NHWC pixels that it was given."""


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
    augment: Augment | str | None = None,
    reader: str = "caffe2",
) -> BatchIterator:
    """Endless shuffled batches, with each sample once in every epoch. `batch_size` is global."""
    if isinstance(augment, str) and augment in AUGMENTATIONS:
        augment = AUGMENTATIONS[augment]
    elif augment is not None and not callable(augment):
        raise InputError(f"augment is {augment!r}; use a function or one of {list(AUGMENTATIONS)}")
    placement = place(devices, sharding)
    return BatchIterator(
        folder,
        batch_size,
        preprocess,
        placement,
        threads,
        True,
        seed,
        shuffle_bytes,
        augment,
        reader,
    )


def evaluation_iterator(
    folder: str | os.PathLike[str],
    batch_size: int,
    *,
    preprocess: Preprocess | None = None,
    devices: Sequence[Any] | None = None,
    sharding: NamedSharding | None = None,
    threads: int = 2,
    reader: str = "caffe2",
) -> BatchIterator:
    """One pass in a fixed order. `reset()` starts the next."""
    placement = place(devices, sharding)
    return BatchIterator(folder, batch_size, preprocess, placement, threads, False, reader=reader)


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
        augment: Augment | None = None,
        reader: str = "caffe2",
    ) -> None:
        if reader not in _READERS:
            raise InputError(f"reader is {reader!r}; use one of {list(_READERS)}")
        self.folder = Path(folder).resolve()
        self.manifest = read_manifest(self.folder)
        self.preprocess = preprocess or Preprocess()
        self.batch_size = batch_size
        self.is_training = is_training
        self._placement = placement
        self._refuse_impossible()
        # One pipeline for each shard, on the first device that holds it.
        device_of = {shard: device for device, shard in reversed(placement.shard_of.items())}
        threads = max(1, threads // len(device_of))
        record_bytes = self.manifest.size_bytes / self.manifest.samples
        if self.manifest.encoding == "raw" and record_bytes < 4096 and not augment:
            threads = 1  # handing such records to a second thread costs more than it saves
        common = (self.folder, self.manifest, self.preprocess, is_training, augment, seed)
        self._shards = [
            Shard(*common, batch_size, shard_id, placement.num_shards, device, threads)
            for shard_id, device in device_of.items()
        ]
        if augment:
            trial.require_images(augment, self._shards[0])
        self._reader = _READERS[reader](self._shards, shuffle_bytes)
        self._identity = self._hash_arguments()
        self._fields = pipelines.fields(self._shards[0])
        self._steps_per_epoch = self._shards[0].steps_per_epoch
        self._masks: dict[int, jax.Array] = {}
        self._lock = threading.Lock()
        self._step = 0
        self._open({"step": 0})

    def __len__(self) -> int:
        return self._steps_per_epoch

    def __iter__(self) -> BatchIterator:
        return self

    def __next__(self) -> Batch:
        with self._lock:
            epoch, position = divmod(self._step, self._steps_per_epoch)
            if epoch and not self.is_training:
                raise StopIteration
            drawn = self._reader.draw(self._step)
            self._step += 1
        arrays = {
            name: self._placement.assemble({shard: part[name] for shard, part in drawn.items()})
            for name in self._fields
        }
        return Batch(**arrays, mask=self._mask(position), epoch=epoch)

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
                self._open({"step": 0})

    def get_state(self) -> dict[str, Any]:
        """This process's position, as a value that JSON can hold."""
        with self._lock:
            return {
                "format_version": _STATE_VERSION,
                "made_for": self._identity,
                "step": self._step,
                **self._reader.position(),
            }

    def set_state(self, state: dict[str, Any]) -> None:
        """Continue from where `get_state` was called."""
        if state.get("format_version") != _STATE_VERSION or state["made_for"] != self._identity:
            raise InputError(
                "this state comes from an iterator with other data or arguments; "
                "make the iterator as it was then, or start without the state"
            )
        with self._lock:
            self._open(state)

    def _hash_arguments(self) -> str:
        shard, how = self._shards[0], dataclasses.asdict(self.preprocess)
        # At their defaults, these and `augment` leave no trace, since stored states lack them.
        for key in filter(how.get, ["flip", "random_crop"]):
            del how[key]
        if shard.augment:
            how["augment"] = trial.name_of(shard.augment)
        arguments = [self.manifest.sha256, self.batch_size, self.is_training, shard.seed]
        return value_sha256([*arguments, *self._reader.identity, how])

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

    def _mask(self, position: int) -> jax.Array:
        # Only the last batch of an epoch can hold padding, so two masks serve for all.
        position = position if position == self._steps_per_epoch - 1 else 0
        mask = self._masks.get(position)
        if mask is None or mask.is_deleted():  # a step may have been given it as a donation
            parts = {shard.shard_id: self._reader.mask(shard, position) for shard in self._shards}
            mask = self._masks[position] = self._placement.assemble(parts)
        return mask

    def _open(self, state: dict[str, Any]) -> None:
        self._step = state["step"]
        self._reader.open(state)
