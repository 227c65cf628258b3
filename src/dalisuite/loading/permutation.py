"""Which samples a step holds, and their random numbers, as pure functions of the seed.

Stored states rest on these values, so they come from integer arithmetic and not from NumPy's
generators, whose streams may change.
"""

import functools
import math

import numpy as np

from dalisuite.common.files import value_sha256

_ROUNDS = 8
_HALF = np.uint64(32)


def shuffled(places: np.ndarray, samples: int, seed: int, epoch: int) -> np.ndarray:
    """The ids at `places` of this epoch's permutation, which is never held in memory."""
    # A Feistel network permutes a grid that is a little larger than the data set. Following a
    # cell's cycle until it is a sample again leaves a permutation of the samples.
    side = max(4, math.isqrt(samples - 1) + 1)
    turns = _turns(side, seed, epoch)
    ids = places.astype(np.uint32)
    outside = np.arange(len(ids))
    while len(outside):
        row, column = np.divmod(ids[outside], side)
        for turn in turns:
            turned = row + turn.take(column)
            row, column = column, np.minimum(turned, turned - side)  # modulo, without dividing
        ids[outside] = row * side + column
        outside = outside[ids[outside] >= samples]
    return ids.astype(np.int32)


def uniform(ids: np.ndarray, count: int, seed: int, epoch: int) -> np.ndarray:
    """For each id, `count` numbers from 0 to just under 1."""
    counters = ids[:, None].astype(np.int64) * count + np.arange(count)
    bits = _hash(_key("uniform", seed, epoch), counters) >> _HALF
    return bits / 2.0**32


@functools.lru_cache(4)
def _turns(side: int, seed: int, epoch: int) -> np.ndarray:
    keys = _hash(_key("order", seed, epoch), np.arange(_ROUNDS * side))
    return ((keys >> _HALF) % np.uint64(side)).astype(np.uint32).reshape(_ROUNDS, side)


@functools.lru_cache(4)
def _key(purpose: str, seed: int, epoch: int) -> np.uint64:
    return np.uint64(int(value_sha256([purpose, seed, epoch])[:16], 16))


def _hash(key: np.uint64, counters: np.ndarray) -> np.ndarray:
    """SplitMix64's outputs at `counters`."""
    bits = key + counters.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
