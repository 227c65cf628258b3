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
from dalisuite.loading.augment_check import check_augmentation, name_of
from dalisuite.loading.augmentations import AUGMENTATIONS
from dalisuite.loading.caffe2_reader import Caffe2Reader
from dalisuite.loading.indexed_reader import IndexedReader
from dalisuite.loading.preprocess import Preprocess
from dalisuite.loading.shard import Augment, Shard
from dalisuite.loading.sharding import Placement, place

_STATE_VERSION = 1
_READERS: dict[str, Any] = {"indexed": IndexedReader, "caffe2": Caffe2Reader}


@dataclass(frozen=True)
class Batch:
    """One step's arrays, on their devices. It is a pytree, so it passes through `jax.jit` whole.

    See :doc:`the guide </docs/iterators>`.

    Example:
        >>> batch = next(evaluation_iterator("results/data/mnist/test", 256))
        >>> batch.images.shape, int(batch.mask.sum())
        ((256, 28, 28, 1), 256)
    """

    images: jax.Array
    """The pixels, in the size, layout and dtype that `Preprocess` asks for."""
    labels: jax.Array
    """The classes: one-hot float32 in training, and int32 numbers in evaluation."""
    ids: jax.Array
    """Each sample's number in the data set, from 0."""
    mask: jax.Array
    """True for real samples. False marks the repeats that fill an epoch's last batch: leave those
    out of the loss and the score."""
    epoch: int
    """The epoch that this batch belongs to, from 0."""
    crops: jax.Array | None = None
    """Each random crop's top, left, height and width, and whether it was flipped. The default,
    None, means that there are no random crops."""
    unaugmented: jax.Array | None = None
    """The uint8 NHWC pixels that went into the augmentation. The default, None, means that there
    is no augmentation."""


jax.tree_util.register_pytree_node(
    Batch, lambda batch: (list(vars(batch).values()), None), lambda _, values: Batch(*values)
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
    reader: str = "indexed",
) -> BatchIterator:
    """Endless shuffled batches, with each sample once in every epoch.

    See :doc:`the guide </docs/iterators>`.

    Args:
        folder: A packed split, such as `results/data/mnist/train`. `dalisuite pack` makes one.
        batch_size: The samples in a batch, over all devices. It must divide among them.
        seed: Decides the order, the crops and the augmentation's draws. The default is 0.
        preprocess: How images are cropped and normalised. The default, None, delivers them whole,
            as float32 NHWC from 0 to 1.
        devices: Devices of this process, for `jax.pmap`. Each array then has a first axis with a
            row for each. With the default, None, and no `sharding`, the first device gets it all.
        sharding: For `jax.jit`, a `NamedSharding` that splits the batch axis alone. Each process
            reads only its own shards. The default is None. Give this or `devices`, not both.
        threads: The threads that decode and resize, shared among this process's shards. The
            default is 2.
        shuffle_bytes: How much data the `"caffe2"` reader mixes at a time. The default is 1 GiB.
            The `"indexed"` reader always shuffles all of it.
        augment: A function from a DALI node of uint8 HWC images to another of the same shape, or
            `"shift"`, `"mirror-shift"`, `"trivial-augment"` or `"rand-augment"`. It runs after
            the crop and before normalising. The default, None, augments nothing.
        reader: The default, `"indexed"`, reads any record by its offset, and gives the same
            batches on any number of devices. `"caffe2"` is DALI's own reader.

    Raises:
        dalisuite.errors.InputError: If the data is empty or damaged, or does not fit the arguments.

    Example:
        >>> training = training_iterator("results/data/mnist/train", 256, seed=1, augment="shift")
        >>> next(training).labels.shape
        (256, 10)
    """
    if isinstance(augment, str) and augment in AUGMENTATIONS:
        augment = AUGMENTATIONS[augment]
    elif augment is not None and not callable(augment):
        raise InputError(f"augment is {augment!r}; use a function or one of {list(AUGMENTATIONS)}")
    return BatchIterator(
        folder,
        batch_size,
        preprocess,
        place(devices, sharding),
        threads,
        reader,
        is_training=True,
        seed=seed,
        shuffle_bytes=shuffle_bytes,
        augment=augment,
    )


def evaluation_iterator(
    folder: str | os.PathLike[str],
    batch_size: int,
    *,
    preprocess: Preprocess | None = None,
    devices: Sequence[Any] | None = None,
    sharding: NamedSharding | None = None,
    threads: int = 2,
    reader: str = "indexed",
) -> BatchIterator:
    """One pass over every sample, in a fixed order. `epoch()` or `reset()` starts the next.

    See :doc:`the guide </docs/iterators>`.

    Args:
        folder: A packed split, such as `results/data/mnist/train`. `dalisuite pack` makes one.
        batch_size: The samples in a batch, over all devices. It must divide among them.
        preprocess: How images are cropped and normalised. The default, None, delivers them whole,
            as float32 NHWC from 0 to 1.
        devices: Devices of this process, for `jax.pmap`. Each array then has a first axis with a
            row for each. With the default, None, and no `sharding`, the first device gets it all.
        sharding: For `jax.jit`, a `NamedSharding` that splits the batch axis alone. Each process
            reads only its own shards. The default is None. Give this or `devices`, not both.
        threads: The threads that decode and resize, shared among this process's shards. The
            default is 2.
        reader: The default, `"indexed"`, reads any record by its offset, and gives the same
            batches on any number of devices. `"caffe2"` is DALI's own reader.

    Raises:
        dalisuite.errors.InputError: If the data is empty or damaged, or does not fit the arguments.

    Example:
        >>> testing = evaluation_iterator("results/data/mnist/test", 256)
        >>> sum(int(batch.mask.sum()) for batch in testing.epoch())
        10000
    """
    return BatchIterator(folder, batch_size, preprocess, place(devices, sharding), threads, reader)


class BatchIterator:
    """An iterator of `Batch`. Its `len()` is the number of steps in an epoch.

    Get one from `training_iterator` or `evaluation_iterator`; the class's own arguments are not
    public. Several threads may call `next()` at once. See :doc:`the guide </docs/iterators>`.

    Example:
        >>> training = training_iterator("results/data/mnist/train", 256)
        >>> state, first = training.get_state(), next(training)
        >>> training.set_state(state)
        >>> len(training), bool((next(training).ids == first.ids).all())
        (235, True)
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        batch_size: int,
        preprocess: Preprocess | None,
        placement: Placement,
        threads: int,
        reader: str,
        **for_training: Any,
    ) -> None:
        if reader not in _READERS:
            raise InputError(f"reader is {reader!r}; use one of {list(_READERS)}")
        self.folder = Path(folder).resolve()
        """The packed split that it reads."""
        self.manifest = read_manifest(self.folder)
        """What the split holds: its `samples`, `classes`, `shape` and `encoding`."""
        self.preprocess = preprocess or Preprocess()
        """How it crops and normalises the images."""
        self.batch_size = batch_size
        """The samples in a batch, over all devices."""
        self._placement = placement
        self._refuse_impossible()
        # One pipeline for each shard, on the first device that holds it.
        device_of = {shard: device for device, shard in reversed(placement.shard_of.items())}
        threads = max(1, threads // len(device_of))
        record_bytes = self.manifest.size_bytes / self.manifest.samples
        if (
            self.manifest.encoding == "raw"
            and record_bytes < 4096
            and not for_training.get("augment")
        ):
            threads = 1  # handing such records to a second thread costs more than it saves
        common = (self.folder, self.manifest, self.preprocess, batch_size)
        self._shards = [
            Shard(*common, shard_id, placement.num_shards, device, threads, **for_training)
            for shard_id, device in device_of.items()
        ]
        first = self._shards[0]
        self.is_training = first.is_training
        """Whether it comes from `training_iterator`."""
        self._findings = check_augmentation(first.augment, first) if first.augment else []
        self._reader = _READERS[reader](self._shards)
        self._identity = self._hash_arguments()
        self._fields, self._steps_per_epoch = first.fields, first.steps_per_epoch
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
        if self._reader.is_on_devices and self._placement.sharding is None:
            arrays = drawn[0]
        else:
            arrays = {
                name: self._placement.assemble({shard: part[name] for shard, part in drawn.items()})
                for name in self._fields
            }
        return Batch(**arrays, mask=self._mask(position), epoch=epoch)

    def epoch(self) -> Iterator[Batch]:
        """Iterate over the rest of this training epoch, or over a whole new evaluation pass."""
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
        """Continue from where `get_state` was called.

        Args:
            state: What `get_state` returned, for an iterator with the same data, reader, batch
                size, seed, preprocessing and name of augmentation. Any other is refused.
        """
        saved_by = "caffe2" if "shards" in state else "indexed"
        if not isinstance(self._reader, _READERS[saved_by]):
            raise InputError(
                f"this state comes from the other reader; make the iterator with "
                f'reader="{saved_by}", or start without the state'
            )
        if state.get("format_version") != _STATE_VERSION or state["made_for"] != self._identity:
            raise InputError(
                "this state comes from an iterator with other data or arguments; "
                "make the iterator as it was then, or start without the state"
            )
        with self._lock:
            self._open(state)

    def _hash_arguments(self) -> str:
        shard, how = self._shards[0], dataclasses.asdict(self.preprocess)
        # Stored states rest on this hash. These and `augment` count only where they are set.
        for key in filter(how.get, ["flip", "random_crop"]):
            del how[key]
        if shard.augment:
            how["augment"] = name_of(shard.augment)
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
