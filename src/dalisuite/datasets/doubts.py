"""Results of packing that are allowed, but look wrong."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from dalisuite.common.text import some
from dalisuite.datasets.images.depth import Levels
from dalisuite.datasets.masks import Paths
from dalisuite.datasets.sources.labels import lookalikes
from dalisuite.datasets.sources.splits import by_folder
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.datasets.store.spool import Spool
from dalisuite.formats.records import Form

_SLIVER = 1 / 8
_FEWEST_VALUES = 10
_QUANTITY = re.compile(
    r"(?<![a-z])(age|year|price|cost|count|score|weight|height|length|area|angle|amount|bmi|"
    r"temperature|distance|speed)s?(?![a-z])",
    re.I,
)


@dataclass
class Notes:
    """What reading the samples showed."""

    doubts: dict[str, None] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    """Those that the training images came from."""
    paths: Paths = field(default_factory=Paths)
    forms: set[tuple[Form, ...]] = field(default_factory=set)
    """What earlier packs did to the training images."""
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


def of_forms(name: str, notes: Notes) -> list[str]:
    keys = ([(form.size, form.bit_depth) for form in forms] for forms in notes.forms)
    if len({tuple(filter(any, pairs)) for pairs in keys}) < 2:
        return []
    return [
        f"{name} joins packs of different `size` or `bit_depth`, so `predict` cannot clean an "
        "image as they did; pack their sources with the same keys"
    ]


def of_classes(name: str, present: list[str], counts: np.ndarray, spec: DatasetSpec) -> list[str]:
    """`counts` has the samples of each class."""
    samples = int(counts.sum())
    if len(present) == 1:
        return [f"{name} has a single class, {some(present)}; is it the right source?"]
    if samples >= 8 and len(present) >= 0.8 * samples:
        return [
            f"{name} has {len(present):,} classes for {samples:,} samples, so its labels "
            f"({some(present, 3)}) look like row numbers or ids; check the column, or `label_key`"
        ]
    found = []
    if alike := lookalikes(present):
        others = [" and ".join(group) for group in alike[1:]]
        more = f", as are {some(others, 3)}" if others else ""
        found.append(
            f"{some(alike[0])} are packed as different classes{more}; spell them alike if they "
            "are one"
        )
    if spec.classes:  # whoever lists the classes means them
        return found
    if several := _several(present):
        found.append(
            f"{name} has labels that look like several, such as {some(list(map(repr, several)), 3)}"
            ", and each is packed as one class; give an image one label, or confirm them with "
            "`classes`"
        )
    if _is_quantity(present, counts, spec.label_key or ""):
        found.append(
            f"{name} has {len(present):,} labels from {present[0]} to {present[-1]} that look like "
            "a quantity, and each is packed as an unrelated class; group them into ranges, or "
            "confirm them with `classes`"
        )
    return found


def _several(classes: list[str]) -> list[str]:
    """The names that join others. `tiger cat`, `tench, Tinca tinca` and `Apple|scab` do not."""
    names = [re.sub(r"""^[\[({]|[\])}]$|['"]""", "", name) for name in classes]
    known = set(names)
    for separator in ("[|;]", "[,+/&]", " "):
        split = [[part.strip() for part in re.split(separator, name)] for name in names]
        joined = {name: parts for name, parts in zip(classes, split, strict=True) if parts[1:]}
        of_known = [name for name, parts in joined.items() if known.issuperset(parts)]
        places = {pair for parts in split for pair in enumerate(parts)}
        words, lengths = {part for _, part in places}, set(map(len, split))
        if separator == "[|;]" and (len(lengths) > 1 or len(places) > len(words)):
            return list(joined)
        if len(lengths) > 2 and 2 * len(words) < len(classes):
            return list(joined)
        if of_known and (separator != " " or 4 * len(of_known) >= len(classes)):
            return of_known
    return []


def _is_quantity(classes: list[str], counts: np.ndarray, column: str) -> bool:
    """The numbers of classes count from 0 or 1, or are few picks from a long list."""
    if len(classes) < _FEWEST_VALUES or not all(name.isdecimal() for name in classes):
        return False
    low, high = int(classes[0]), int(classes[-1])
    is_dense = 2 * len(classes) > high - low
    is_range = is_dense and low > 1 and counts.max() >= 2 * counts.min()
    is_scattered = not is_dense and counts.max() > 1 and 2 * (counts == 1).sum() > len(classes)
    return bool(is_range or is_scattered or _QUANTITY.search(column))


def of_copies(spool: Spool, labels: np.ndarray) -> list[str]:
    order = np.argsort(spool.digests, kind="stable")
    digests, ranked = spool.digests[order], labels[order]
    clashes = np.flatnonzero((digests[1:] == digests[:-1]) & (ranked[1:] != ranked[:-1]))
    if not len(clashes):
        return []
    first, second = spool.origins(order[clashes[0] : clashes[0] + 2])
    return [
        f"equal images have different labels in {len(np.unique(digests[clashes])):,} cases, such "
        f"as {first} and {second}; look for a copied folder, or for rows that repeat"
    ]


def of_leaks(spool: Spool, splits: list[np.ndarray]) -> Iterator[str]:
    """`splits` has the positions for training, for the test, and any for validation."""
    named = zip(("training", "test", "validation"), splits, strict=False)
    for (other, earlier), (name, held) in itertools.combinations(named, 2):
        if len(leaked := held[np.isin(spool.digests[held], spool.digests[earlier])]):
            where = "both splits" if name == "test" else f"the {other} split too"
            flattered = name if other == "training" else other
            yield (
                f"{len(leaked):,} of {len(held):,} {name} images are in {where}, which flatters "
                f"the {flattered} accuracy. "
                f"Among them: {some(spool.origins(leaked[:5]))}"
            )
