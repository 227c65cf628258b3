"""Seeded splits. They depend on the samples, and not on a source's order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dalisuite.datasets.store.spool import Spool
from dalisuite.errors import InputError


class Fold(NamedTuple):
    number: int
    """From 1."""
    folds: int


def stratified(digests: np.ndarray, labels: np.ndarray, share: float) -> np.ndarray:
    """Whether each sample is held out. A class of two or more images is on both sides.

    Each class gives up the images with the lowest seeded digests, so that new images move few
    of the old ones across, and the duplicates of an image stay together.
    """
    ranked = np.lexsort((digests, labels))
    held = np.zeros(len(labels), bool)
    start = 0
    for count in np.bincount(labels).tolist():
        if count > 1:
            taken = min(max(int(count * share + 0.5), 1), count - 1)
            held[ranked[start : start + taken]] = True
        start += count
    return held & ~np.isin(digests, digests[~held])


def dealt(
    digests: np.ndarray, labels: np.ndarray, groups: np.ndarray, shares: Sequence[float]
) -> np.ndarray:
    """The part of each sample. A group stays whole, and a class is shared out as they allow.

    The largest groups go first, each to the part that keeps its classes nearest to their shares.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    sizes, totals, wanted = np.bincount(groups), np.bincount(labels), np.array(shares)
    lowest = np.full(len(sizes), np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(lowest, groups, digests)
    pairs, counts = np.unique(groups * len(totals) + labels, return_counts=True)
    starts = np.searchsorted(pairs // len(totals), np.arange(len(sizes) + 1))
    classes, held = pairs % len(totals), np.zeros((len(wanted), len(totals)), np.int64)
    filled, parts = np.zeros(len(wanted)), np.zeros(len(sizes), np.int64)
    order = np.lexsort((lowest, -sizes))

    def content(group: int) -> tuple[np.ndarray, np.ndarray]:
        return classes[starts[group] : starts[group + 1]], counts[starts[group] : starts[group + 1]]

    for group in order:
        own, brought = content(group)
        rise = ((2 * held[:, own] + brought) * brought / totals[own] ** 2).sum(1) / wanted
        parts[group] = part = np.lexsort((filled / wanted, np.float32(rise)))[0]
        held[part, own] += brought
        filled[part] += sizes[group]
    for group in order[::-1] if not held[:, totals > 0].all() else ():  # the smallest fill gaps
        own, brought = content(group)
        lacking = (held[:, own] == 0).sum(1)
        if lacking.any() and (held[parts[group], own] > brought).all():
            held[parts[group], own] -= brought
            parts[group] = lacking.argmax()
            held[parts[group], own] += brought
    return parts[groups]


def cut(
    spool: Spool, groups: np.ndarray | None, share: float | Fold, name: str
) -> tuple[np.ndarray, np.ndarray]:
    """The positions to keep and those to hold out."""
    digests, labels = spool.digests, spool.labels
    unit = "distinct image" if groups is None else "group"
    lack = f"one {unit} per class, so none can be held out; add {unit}s, or name a `test` source"
    if isinstance(share, Fold):  # without groups, the duplicates of an image are one
        shares = [1 / share.folds] * share.folds
        parts = dealt(digests, labels, digests if groups is None else groups, shares)
        held = parts == share.number - 1
        lack = f"too few {unit}s for {share.folds} folds; ask for fewer"
    elif groups is None:
        held = stratified(digests, labels, share)
    else:
        held = dealt(digests, labels, groups, [1 - share, share]) == 1
    if held.all() or not held.any():
        raise InputError(f"{name} has {lack}")
    return np.flatnonzero(~held), np.flatnonzero(held)
