"""Seeded splits and shuffles. They depend on the samples, and not on a source's order."""

import numpy as np


def shuffled(
    positions: np.ndarray, digests: np.ndarray, labels: np.ndarray, seed: int
) -> np.ndarray:
    by_content = positions[np.lexsort((labels[positions], digests[positions]))]
    # Unlike Generator, RandomState keeps its stream in every version of NumPy.
    np.random.RandomState(seed).shuffle(by_content)
    return by_content


def stratified(
    digests: np.ndarray, labels: np.ndarray, share: float
) -> tuple[np.ndarray, np.ndarray]:
    """The positions to keep and those to hold out. A class of two or more is on both sides.

    Each class gives up the images with the lowest seeded digests, so that new images move few
    of the old ones across, and the copies of an image mostly stay together.
    """
    ranked = np.lexsort((digests, labels))
    held = np.zeros(len(labels), bool)
    start = 0
    for count in np.bincount(labels).tolist():
        if count > 1:
            taken = min(max(int(count * share + 0.5), 1), count - 1)
            held[ranked[start : start + taken]] = True
        start += count
    return np.flatnonzero(~held), np.flatnonzero(held)
