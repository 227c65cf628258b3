"""What the indexed reader hands to DALI at each step: records, labels, ids and crops."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from dalisuite.loading import permutation
from dalisuite.loading.mapped import MappedRecords
from dalisuite.loading.shard import Shard

Feed = Iterator[tuple[Any, ...]]

_READ_AHEAD = 3
_FILES_TOGETHER = 384


def feed_from(shard: Shard, records: MappedRecords, first_step: int, steps: int) -> Feed:
    """Endless records, labels, ids and any crops, for `steps` steps at a time."""
    coming: deque[tuple[np.ndarray, int]] = deque()
    size = steps * shard.rows
    for step, count in _runs(shard, first_step, steps):
        coming.append((ids_at(shard, step, count), step // shard.steps_per_epoch))
        records.read_ahead(coming[-1][0])
        if len(coming) > _READ_AHEAD:
            ids, epoch = coming.popleft()
            fields = [*records.read(ids), ids]
            if shard.has_random_crops:
                sides = records.sides(ids) if shard.is_encoded else [i.shape[:2] for i in fields[0]]
                fields.append(_crops(shard, np.array(sides), ids, epoch))
            for row in range(0, len(ids), size):
                yield tuple(field[row : row + size] for field in fields)


def _runs(shard: Shard, step: int, steps: int) -> Iterator[tuple[int, int]]:
    """The steps to read together. For a few image files, NumPy's calls cost more than its work."""
    while True:
        if shard.is_encoded:
            left = shard.steps_per_epoch - step % shard.steps_per_epoch
            steps = min(left, max(1, _FILES_TOGETHER // shard.rows))
        yield step, steps
        step += steps


def places(shard: Shard, steps: np.ndarray) -> np.ndarray:
    """Where in its epoch's order each row of these steps is. Padding lies past the end."""
    return steps[:, None] * shard.batch_size + shard.shard_id * shard.rows + np.arange(shard.rows)


def ids_at(shard: Shard, first_step: int, steps: int) -> np.ndarray:
    samples, parts = shard.manifest.samples, []
    epochs, positions = np.divmod(first_step + np.arange(steps), shard.steps_per_epoch)
    for epoch in range(epochs[0], epochs[-1] + 1):
        ids = (places(shard, positions[epochs == epoch]).ravel() % samples).astype(np.int32)
        parts.append(
            permutation.shuffled(ids, samples, shard.seed, epoch) if shard.is_training else ids
        )
    return np.concatenate(parts)


def _crops(shard: Shard, sides: np.ndarray, ids: np.ndarray, epoch: int) -> np.ndarray:
    """Top, left, height, width and flip: a ratio from 3:4 to 4:3, then any area that fits."""
    ratio, area, top, left, flip = permutation.uniform(ids, 5, shard.seed, epoch).T[..., None]
    stretch = (4 / 3) ** ((ratio - 0.5) * [1, -1])
    most = (sides / stretch).min(axis=1, keepdims=True) ** 2
    least = np.minimum(shard.preprocess.min_area * sides.prod(axis=1, keepdims=True), most)
    size = np.rint(np.sqrt(least + area * (most - least)) * stretch).clip(1, sides)
    corner = np.hstack([top, left]) * (sides - size + 1)
    return np.hstack([corner, size, (flip < 0.5) & shard.preprocess.flip]).astype(np.int32)
