"""What the indexed reader hands to DALI at each step: records, labels, ids and crops."""

import itertools
import struct
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from dalisuite.errors import InputError
from dalisuite.loading import order
from dalisuite.loading.mapped import MappedRecords
from dalisuite.loading.shard import Shard

Feed = Iterator[tuple[Any, ...]]

_READ_AHEAD = 3
_SEGMENT = struct.Struct(">HHxHH")
"""Of a JPEG: its marker and length, and in a frame the height and the width."""


def feed_from(shard: Shard, records: MappedRecords, first_step: int, steps: int) -> Feed:
    """Endless records, labels, ids and any crops, for `steps` steps at a time."""
    coming: deque[tuple[np.ndarray, int]] = deque()
    for step in itertools.count(first_step, steps):
        coming.append((ids_at(shard, step, steps), step // shard.steps_per_epoch))
        records.read_ahead(coming[-1][0])
        if len(coming) > _READ_AHEAD:
            ids, epoch = coming.popleft()
            images, labels = records.read(ids)
            crops = [_crops(shard, images, ids, epoch)] if shard.has_random_crops else []
            yield images, labels, ids, *crops


def places(shard: Shard, steps: np.ndarray) -> np.ndarray:
    """Where in its epoch's order each row of these steps is. Padding lies past the end."""
    return steps[:, None] * shard.batch_size + shard.shard_id * shard.rows + np.arange(shard.rows)


def ids_at(shard: Shard, first_step: int, steps: int) -> np.ndarray:
    samples, parts = shard.manifest.samples, []
    epochs, positions = np.divmod(first_step + np.arange(steps), shard.steps_per_epoch)
    for epoch in range(epochs[0], epochs[-1] + 1):
        ids = (places(shard, positions[epochs == epoch]).ravel() % samples).astype(np.int32)
        parts.append(order.shuffled(ids, samples, shard.seed, epoch) if shard.is_training else ids)
    return np.concatenate(parts)


def _crops(shard: Shard, images: Any, ids: np.ndarray, epoch: int) -> np.ndarray:
    """Top, left, height, width and flip: a ratio from 3:4 to 4:3, then any area that fits."""
    sides = np.array([_sides(shard, *pair) for pair in zip(images, ids, strict=True)])
    ratio, area, top, left, flip = order.uniform(ids, 5, shard.seed, epoch).T[..., None]
    stretch = (4 / 3) ** ((ratio - 0.5) * [1, -1])
    most = (sides / stretch).min(axis=1, keepdims=True) ** 2
    least = np.minimum(shard.preprocess.min_area * sides.prod(axis=1, keepdims=True), most)
    size = np.rint(np.sqrt(least + area * (most - least)) * stretch).clip(1, sides)
    corner = np.hstack([top, left]) * (sides - size + 1)
    return np.hstack([corner, size, (flip < 0.5) & shard.preprocess.flip]).astype(np.int32)


def _sides(shard: Shard, image: np.ndarray, sample: int) -> tuple[int, ...]:
    """Pillow takes a hundred times as long over a header, and this runs on the training thread."""
    if not shard.is_encoded:
        return image.shape[:2]
    with suppress(struct.error):
        if image[:4].tobytes() == b"\x89PNG":
            return struct.unpack_from(">II", image.data, 16)[::-1]
        at, data = 2, image.data
        while (segment := _SEGMENT.unpack_from(data, at))[0] >= 0xFF00:
            if 0xFFC0 <= segment[0] <= 0xFFC2:  # a frame of a kind that packing keeps
                return segment[2:]
            at += 2 + segment[1]
    raise InputError(f"sample {sample} of {shard.folder} is damaged; pack the data again")
