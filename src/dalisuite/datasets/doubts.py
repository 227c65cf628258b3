"""Results of packing that are allowed, but look wrong."""

import json
import math
from dataclasses import dataclass, field

import numpy as np

from dalisuite.common.text import some
from dalisuite.datasets.images.depth import Levels
from dalisuite.datasets.sources.labels import lookalikes
from dalisuite.datasets.sources.splits import by_folder
from dalisuite.datasets.store.spool import Spool

_SLIVER = 1 / 8


@dataclass
class Notes:
    """What reading the samples showed. It stays small however many there are."""

    doubts: dict[str, None] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    """Those that the training images came from."""
    deep: int = 0
    slivers: int = 0
    brightest: float = 0

    def add_levels(self, levels: Levels) -> None:
        self.deep += 1
        self.slivers += 0 < levels.high - levels.low < _SLIVER
        self.brightest = max(self.brightest, levels.high)


def of_depth(notes: Notes, bit_depth: int | None) -> list[str]:
    if notes.slivers * 2 <= notes.deep:
        return []
    stated = bit_depth or 16
    bits = max(math.ceil(math.log2(max(notes.brightest, 0) * (2**stated - 1) + 1) - 1e-6), 8)
    advice = (
        f"if they have {bits} bits, set `bit_depth: {bits}` (--bit-depth)"
        if bits < stated
        else "stretch their contrast, and save them again"
    )
    return [
        f"{notes.slivers:,} of {notes.deep:,} deep images use less than an eighth of their range, "
        f"which leaves few of the 256 levels; {advice}"
    ]


def of_folders(name: str, notes: Notes) -> list[str]:
    if len(roles := set(by_folder(notes.folders).values())) < 2:
        return []
    return [
        f"{name} draws on folders named like the splits {some(sorted(roles))}, which are merged; "
        "to keep them apart, name `train` and `test` each by itself"
    ]


def of_classes(name: str, present: list[str], samples: int) -> list[str]:
    if len(present) == 1:
        return [f"{name} has a single class, {some(present)}; is it the right source?"]
    if samples >= 8 and len(present) >= 0.8 * samples:
        return [
            f"{name} has {len(present):,} classes for {samples:,} samples, so its labels "
            f"({some(present, 3)}) look like row numbers or ids; check the column, or `label_key`"
        ]
    return [
        f"{some(alike)} are packed as different classes; spell them alike if they are one"
        for alike in lookalikes(present)
    ]


def of_copies(spool: Spool, labels: np.ndarray) -> list[str]:
    order = np.argsort(spool.digests, kind="stable")
    digests, ranked = spool.digests[order], labels[order]
    clashes = np.flatnonzero((digests[1:] == digests[:-1]) & (ranked[1:] != ranked[:-1]))
    if not len(clashes):
        return []
    first, second = _origins(spool, order[clashes[0] : clashes[0] + 2], labels)
    return [
        f"equal images have different labels in {len(np.unique(digests[clashes])):,} cases, such "
        f"as {first} and {second}; look for a copied folder, or for rows that repeat"
    ]


def of_leaks(spool: Spool, labels: np.ndarray, train: np.ndarray, test: np.ndarray) -> list[str]:
    leaked = test[np.isin(spool.digests[test], spool.digests[train])]
    if not len(leaked):
        return []
    return [
        f"{len(leaked):,} of {len(test):,} test images are in both splits, which flatters the "
        f"test accuracy. Among them: {some(_origins(spool, leaked[:5], labels))}"
    ]


def _origins(spool: Spool, positions: np.ndarray, labels: np.ndarray) -> list[str]:
    return [json.loads(line) for line, _ in spool.read(positions, labels)]
