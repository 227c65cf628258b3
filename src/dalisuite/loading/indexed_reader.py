"""The indexed reader: DALI pipelines on an external source, which can start at any step."""

import dataclasses
import functools
import math
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.util import find_spec
from typing import Any

import jax
import numpy as np
from nvidia import dali
from nvidia.dali import fn, pipeline_def
from nvidia.dali.pipeline import DataNode

from dalisuite.loading import pipelines
from dalisuite.loading.feed import Feed, feed_from, ids_at, places
from dalisuite.loading.mapped import MappedRecords
from dalisuite.loading.shard import Shard

_STACK_STEPS, _STACK_BYTES = 64, 16 << 20
_QUEUE_DEPTH = 2  # DALI's default


class IndexedReader:
    """The shards of one process. Each takes its own rows of every global batch."""

    identity = ["indexed"]

    def __init__(self, shards: Sequence[Shard]) -> None:
        self._shards = shards
        self._records = MappedRecords(shards[0].folder, shards[0].manifest)
        self._iterators: dict[int, Any] = {}
        self.is_on_devices = _stack_depth(shards[0]) > 1
        """Whether each array that `draw` gives is on its shard's device already."""
        self._is_intact = False
        self._replayed: tuple[np.ndarray, np.ndarray] | None = None

    def replay(self, images: np.ndarray, labels: np.ndarray) -> None:
        """From now on read nothing, and deliver the rows of these arrays in the same order."""
        self._iterators.clear()
        self._replayed, self.is_on_devices = (images, labels), False

    def open(self, state: dict[str, Any]) -> None:
        if self._replayed:
            return
        self._iterators.clear()
        self._shards = pipelines.fitted(self._shards, state)
        for shard in self._shards:
            self._iterators[shard.shard_id] = _iterator(shard, self._records, state)
        self._is_intact = True

    def draw(self, step: int) -> dict[int, dict[str, Any]]:
        if self._replayed:
            return {s.shard_id: _rows(s, step, *self._replayed) for s in self._shards}
        if not self._is_intact:  # an exception, even Ctrl-C, ends the generators that it passes
            self.open({"step": step})
        self._is_intact = False
        drawn = {shard: next(iterator) for shard, iterator in self._iterators.items()}
        self._is_intact = True
        return drawn

    def position(self) -> dict[str, Any]:
        """The step says it all, except where DALI's random operators are in an augmentation."""
        if self._shards[0].augment is None:
            return {}
        iterators = {_place_of(s): self._iterators[s.shard_id] for s in self._shards}
        return pipelines.position("draws", iterators, self._shards[0])

    def mask(self, shard: Shard, step: int) -> np.ndarray:
        return places(shard, np.array([step]))[0] < shard.manifest.samples


def _iterator(shard: Shard, records: MappedRecords, state: dict[str, Any]) -> Any:
    depth = _stack_depth(shard)
    feed = feed_from(shard, records, state["step"], depth)
    return _stacked(shard, feed, depth) if depth > 1 else _one_by_one(shard, feed, state)


def _rows(shard: Shard, step: int, images: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    ids = ids_at(shard, step, 1)
    one_hot = labels[ids, None] == np.arange(len(shard.manifest.classes))
    encoded = one_hot.astype(np.float32) if shard.is_training else labels[ids]
    return {"images": images[ids], "labels": encoded, "ids": ids}


def _place_of(shard: Shard) -> str:
    """A DALI checkpoint fits only here. Elsewhere, the draws start anew from the step."""
    return f"{shard.shard_id}/{shard.num_shards} {shard.device.platform} {dali.__version__}"


def _source(feed: Feed, count: int, **options: Any) -> list[DataNode]:
    lent: deque[tuple[Any, ...]] = deque(maxlen=_QUEUE_DEPTH + 2)  # DALI reads these in place

    def lend(_index: int) -> tuple[Any, ...]:  # with checkpoints on, DALI wants the argument
        lent.append(next(feed))
        return lent[-1]

    return fn.external_source(lend, num_outputs=count, no_copy=True, **options)


def _stack_depth(shard: Shard) -> int:
    """How many batches to send through DALI together, each as one of its samples."""
    if shard.is_encoded or shard.preprocess.crop or shard.augment:
        return 1
    image_bytes = math.prod(shard.image_shape) * np.dtype(shard.preprocess.dtype).itemsize
    row_bytes = image_bytes + 4 * len(shard.manifest.classes)
    batches_that_fit = _STACK_BYTES // (shard.rows * row_bytes)
    return max(1, min(_STACK_STEPS, shard.steps_per_epoch, batches_that_fit))


def _stacked(shard: Shard, feed: Feed, depth: int) -> Iterator[dict[str, Any]]:
    """For small raw images, where DALI's cost for each sample would outweigh the work."""
    on_host = dataclasses.replace(shard, device=jax.local_devices(backend="cpu")[0])
    stacks = (tuple(np.reshape(a, (depth, shard.rows, *a[0].shape)) for a in fed) for fed in feed)

    def definition() -> tuple[DataNode, ...]:
        images, labels, ids = _source(stacks, 3, layout=["FHWC", "", ""])
        labels = pipelines.encode_labels(labels, shard)
        if shard.is_training:  # `one_hot` takes a single row for a scalar
            labels = fn.reshape(labels, shape=[shard.rows, -1])
        return pipelines.normalise(images, shard, outer_axes="F"), labels, ids

    iterator = pipelines.iterate(definition, on_host, batch_size=depth, prefetch_queue_depth=1)

    def cut() -> list[dict[str, jax.Array]]:
        stack = {name: np.asarray(array) for name, array in next(iterator).items()}
        return _sender(shard.device)([{n: a[i] for n, a in stack.items()} for i in range(depth)])

    # On a thread of its own, the cut is also clear of any mesh that the caller has set.
    pool = ThreadPoolExecutor(1, "stack")

    def batches(ahead: Future[Any]) -> Iterator[dict[str, Any]]:
        while True:
            ready, ahead = ahead.result(), pool.submit(cut)
            yield from ready

    return batches(pool.submit(cut))


@functools.cache
def _sender(device: Any) -> Any:
    """Does what `jax.device_put` does, but for a hundred arrays in a third of the time."""
    here = jax.device_put(0, device).sharding
    return jax.jit(lambda arrays: arrays, in_shardings=here, out_shardings=here)


def _one_by_one(shard: Shard, feed: Feed, state: dict[str, Any]) -> Any:
    # A user's own image need not have the quicker resizer.
    resizes_in_dali = shard.on_gpu or not find_spec("cykooz_resizer")
    if shard.has_random_crops and not resizes_in_dali:
        from dalisuite.loading.simd_resize import resized

        windows = _decoded_windows(shard, feed) if shard.is_encoded else _raw_windows(feed)
        feed = resized(windows, shard.image_shape, shard.threads)

    def definition() -> tuple[DataNode, ...]:
        records, labels, *others = _source(feed, 4 if shard.has_random_crops else 3)
        if not shard.has_random_crops:
            images = pipelines.whole_or_centre(records, shard)
        elif resizes_in_dali:
            crops = others[-1]
            images = pipelines.resize_and_flip(_windows(records, crops, shard), crops[4], shard)
        else:
            images = records
        return pipelines.outputs(shard, images, pipelines.encode_labels(labels, shard), *others)

    return pipelines.iterate(
        definition,
        shard,
        batch_size=shard.rows,
        prefetch_queue_depth=_QUEUE_DEPTH,
        enable_checkpointing=shard.augment is not None,
        salt=(state["step"],),
        checkpoint=state.get("draws", {}).get(_place_of(shard)),
    )


def _windows(records: DataNode, crops: DataNode, shard: Shard) -> DataNode:
    return pipelines.decode_window(records, crops[:2], crops[2:4], shard)


def _decoded_windows(shard: Shard, feed: Feed) -> Feed:
    @pipeline_def(batch_size=shard.rows, num_threads=shard.threads, device_id=None)
    def decoding() -> tuple[DataNode, ...]:
        records, labels, ids, crops = _source(feed, 4)
        return _windows(records, crops, shard), labels, ids, crops

    pipeline = decoding()
    while True:
        windows, *others = pipeline.run()
        yield [np.asarray(window) for window in windows], *(o.as_array() for o in others)


def _raw_windows(feed: Feed) -> Feed:
    for images, labels, ids, crops in feed:
        pairs = zip(images, crops.tolist(), strict=True)
        yield [image[y : y + h, x : x + w] for image, (y, x, h, w, _) in pairs], labels, ids, crops
