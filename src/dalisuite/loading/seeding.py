"""Let a seed decide what a user's code draws from Python's and NumPy's generators."""

import pickle
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


@contextmanager
def seeded(*seeds: int) -> Iterator[Callable[[], bool]]:
    """Yields a test of whether anything has been drawn. Afterwards, all is as it was."""
    source: Any = np.random.bit_generator
    before = random.getstate(), np.random.get_state(), source.randbits
    for_python, for_numpy = np.random.SeedSequence(seeds).generate_state(2).tolist()
    random.seed(for_python)
    np.random.seed(for_numpy)
    source.randbits = random.getrandbits  # from which `default_rng()` takes a seed, if given none
    start = _states()
    try:
        yield lambda: _states() != start
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])
        source.randbits = before[2]


def _states() -> bytes:
    return pickle.dumps([random.getstate(), np.random.get_state()])
