"""Digests of a run's batches, losses and weights, which show where two runs began to differ."""

import hashlib
import zlib
from collections import deque
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from dalisuite.in_image.jobs.job import Job
from dalisuite.loading import Batch
from dalisuite.loading.sharding import to_host

_FORMAT_VERSION = 1
_STEPS = "steps.txt"
_LINE_BYTES = 18


class Checksums:
    """`steps.txt` has a line for each step, so a resumed run writes over the steps it repeats."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._drawn: deque[list[jax.Array]] = deque()
        self._evaluated: dict[str, int] = {}

    def drawn(self, batch: Batch) -> None:
        self._drawn.append(_checksums(batch))

    def evaluated(self, split: str, batch: Batch) -> None:
        (digest,) = _joined([_checksums(batch)])
        self._evaluated[split] = zlib.crc32(digest, self._evaluated.get(split, 0))

    def write(self, losses: Sequence[tuple[int, Any]]) -> None:
        """Enter consecutive steps, each with its loss."""
        if not losses:
            return
        batches = _joined([self._drawn.popleft() for _ in losses])
        lines = [
            f"{zlib.crc32(batch):08x} {zlib.crc32(to_host(loss).tobytes()):08x}\n"
            for batch, (_, loss) in zip(batches, losses, strict=True)
        ]
        if jax.process_index() == 0:
            (self._job.folder / _STEPS).touch()
            with open(self._job.folder / _STEPS, "r+b") as file:
                file.seek((losses[0][0] - 1) * _LINE_BYTES)
                file.write("".join(lines).encode())

    def summary(self, initial_digest: str | None, weights: Any) -> dict[str, Any]:
        return {
            "format_version": _FORMAT_VERSION,
            "steps": _STEPS,
            "evaluation": {split: f"{digest:08x}" for split, digest in self._evaluated.items()},
            "initial_weights": initial_digest,
            "final_weights": weights_digest(weights),
        }


def weights_digest(weights: Any) -> str:
    """Libraries rename and reorder leaves, and change the optimiser's, so those do not count."""
    if isinstance(weights, dict):
        weights = {key: value for key, value in weights.items() if key != "optimizer"}
    leaves = (hashlib.sha256(to_host(leaf).tobytes()).digest() for leaf in jax.tree.leaves(weights))
    return hashlib.sha256(b"".join(sorted(leaves))).hexdigest()


def _checksums(batch: Batch) -> list[jax.Array]:
    """On each shard's own device, so that no pixels move and no device waits for another."""
    arrays = (batch.ids, batch.images, batch.labels)
    shards = zip(*(array.addressable_shards for array in arrays), strict=True)
    return [sample_checksums(*(part.data for part in shard)) for shard in shards]


@jax.jit
def sample_checksums(ids: jax.Array, *arrays: jax.Array) -> jax.Array:
    """Sums of integers, which every backend and version works out alike."""
    columns = [ids.reshape(-1).astype(jnp.uint32)]
    for array in arrays:
        bits = jax.lax.bitcast_convert_type(array, jnp.dtype(f"uint{8 * array.dtype.itemsize}"))
        values = bits.reshape(ids.size, -1).astype(jnp.uint32)
        places = jnp.arange(values.shape[1], dtype=jnp.uint32) * np.uint32(0x9E3779B1)
        # A product carries low bits up and never high bits down, so fold those in first.
        columns.append(((values ^ values >> 16) * (places ^ places >> 15 | 1)).sum(1))
    return jnp.stack(columns, 1)


def in_place_of_pixels(checksums: np.ndarray) -> np.ndarray:
    """For each image, one number that has the same checksum as all of its pixels."""
    return checksums ^ checksums >> 16


def _joined(batches: list[list[jax.Array]]) -> list[bytes]:
    """Each batch's checksums in the order of its samples, however they were sharded."""
    rows = np.stack([np.concatenate([np.asarray(part) for part in parts]) for parts in batches])
    if jax.process_count() > 1:
        rows = np.concatenate(list(process_allgather(rows)), axis=1)
    return [row.tobytes() for row in rows]
