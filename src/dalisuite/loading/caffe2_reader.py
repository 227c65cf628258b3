"""Read a shard with DALI's own Caffe2 reader, which streams it through a shuffle window."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from nvidia.dali import fn, types
from nvidia.dali.pipeline import DataNode

from dalisuite.formats.records import KEY_DIGITS
from dalisuite.loading import pipelines
from dalisuite.loading.mapped import PLACE_VALUES
from dalisuite.loading.shard import Shard


class Caffe2Reader:
    """The shards of one process. Its position is a DALI checkpoint of each."""

    is_on_devices = False

    def __init__(self, shards: Sequence[Shard]) -> None:
        self._shards, first = shards, shards[0]
        self._iterators: dict[int, Any] = {}
        self.identity = [first.num_shards, sorted(s.shard_id for s in shards), first.shuffle_bytes]

    def open(self, state: dict[str, Any]) -> None:
        self._iterators.clear()  # free the old shuffle windows before filling new ones
        self._shards = pipelines.fitted(self._shards, state)
        for shard in self._shards:
            records_that_fit = (
                shard.shuffle_bytes * shard.manifest.samples // shard.manifest.size_bytes
            )
            window = max(1, min(_size(shard), records_that_fit // len(self._shards)))
            self._iterators[shard.shard_id] = pipelines.iterate(
                lambda: _definition(shard, window),  # noqa: B023 (it is called at once)
                shard,
                "reader",
                checkpoint=state.get("shards", {}).get(str(shard.shard_id)),
                batch_size=shard.rows,
                prefetch_queue_depth=4,
                enable_checkpointing=True,
            )

    def draw(self, _step: int) -> dict[int, dict[str, Any]]:
        # DALI raises StopIteration once between epochs, even with `auto_reset`.
        drawn = {shard: next(it, None) or next(it) for shard, it in self._iterators.items()}
        for part in drawn.values():
            part["ids"] = (np.asarray(part["ids"]) - ord("0")) @ PLACE_VALUES
            if not self._shards[0].is_training:
                part["labels"] = np.ravel(part["labels"])
        return drawn

    def position(self) -> dict[str, Any]:
        iterators = {str(shard): iterator for shard, iterator in self._iterators.items()}
        return pipelines.position("shards", iterators, self._shards[0])

    def mask(self, shard: Shard, step: int) -> np.ndarray:
        return step * shard.rows + np.arange(shard.rows) < _size(shard)


def _size(shard: Shard) -> int:
    samples, index, shards = shard.manifest.samples, shard.shard_id, shard.num_shards
    return samples * (index + 1) // shards - samples * index // shards  # as DALI cuts them


def _definition(shard: Shard, window: int) -> tuple[DataNode, ...]:
    # A checkpoint names operators by their order, so another order would strand stored states.
    records, labels, keys = _read(shard, window)
    if not shard.has_random_crops:
        return pipelines.outputs(shard, pipelines.whole_or_centre(records, shard), labels, keys)
    shape = pipelines.shape_of(records, shard)
    corner, size = fn.random_crop_generator(shape, random_area=[shard.preprocess.min_area, 1.0])
    images = pipelines.decode_window(records, corner, size, shard)
    flip = fn.random.coin_flip(probability=0.5 if shard.preprocess.flip else 0.0)
    images = pipelines.resize_and_flip(images, flip, shard)
    crops = fn.cat(fn.cast(fn.cat(corner, size), dtype=types.INT32), fn.reshape(flip, shape=[1]))
    return pipelines.outputs(shard, images, labels, keys, crops)


def _read(shard: Shard, window: int) -> tuple[DataNode, DataNode, DataNode]:
    records, labels = fn.readers.caffe2(
        name="reader",
        path=str(shard.folder),
        shard_id=shard.shard_id,
        num_shards=shard.num_shards,
        stick_to_shard=True,
        random_shuffle=shard.is_training,
        initial_fill=window,  # the default mixes only 1,024 records
        pad_last_batch=True,  # without it, epochs run into each other and lose samples
        tensor_init_bytes=1024,  # the default reserves 1 MB for each record in the window
        prefetch_queue_depth=4,
    )
    labels = pipelines.encode_labels(labels, shard)
    # source_info reads "<path> at key <key>", and DALI 1.53 appends stray bytes.
    start = len(os.fsencode(f"{shard.folder} at key "))
    keys = fn.get_property(records, key="source_info")[start : start + KEY_DIGITS]
    return records, labels, keys
