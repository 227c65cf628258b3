"""Sanity checks on what packing has read. Each is a function here, and a row in `kinds.packs`."""

import itertools
import math
import re
import string
from collections.abc import Iterator

import numpy as np

from dalisuite.common.text import some
from dalisuite.datasets.masks import find_masks
from dalisuite.datasets.names import names_quantity
from dalisuite.datasets.reading import Reading
from dalisuite.datasets.sources.labels import lookalikes
from dalisuite.datasets.store.spool import Spool
from dalisuite.formats.findings import Finding, fault, warning

Parts = dict[str, np.ndarray]
"""The positions in the spool of each split."""

_FEWEST_VALUES = 10


def findings(reading: Reading, groups: np.ndarray | None, is_cut: bool) -> list[Finding]:
    return [
        *reading.selection.lost.values(),
        *_bit_depth(reading),
        *_mixed_packs(reading),
        *_masks(reading),
        *_conflicting_labels(reading.spool),
        *_guessed_spelling(reading),
        *_classes(reading, is_cut),
        *(() if groups is None else _group_leaks(reading, groups)),
    ]


def _bit_depth(reading: Reading) -> Iterator[Finding]:
    if 10 * reading.slivers > reading.deep:
        stated = reading.spec.bit_depth or 16
        bits = max(math.ceil(math.log2(reading.brightest * (2**stated - 1) + 1) - 1e-6), 8)
        case = "fewer" if bits < stated else "narrow"
        found = fault if 2 * reading.slivers > reading.deep else warning
        yield found("bit-depth", case, count=reading.slivers, deep=reading.deep, bits=bits)


def _mixed_packs(reading: Reading) -> Iterator[Finding]:
    keys = ([(form.size, form.bit_depth) for form in forms] for forms in reading.forms)
    if len({tuple(filter(any, pairs)) for pairs in keys}) > 1:
        yield fault("mixed-packs", "forms", source=reading.sources["train"].name)


def _masks(reading: Reading) -> Iterator[Finding]:
    spool = reading.spool
    if len(masks := find_masks(reading.name_keys, spool)):
        names = spool.origins(masks[:2])
        yield fault("masks", "named", count=len(masks), samples=len(spool), names=names)


def _guessed_spelling(reading: Reading) -> Iterator[Finding]:
    """A guess at a table's encoding is often wrong. A path that leads to a file proves a letter."""
    spool, train = reading.spool, reading.sources["train"]
    guess = next((one for one in train.findings if one.kind == "text-encoding"), None)
    if guess and not (reading.spec.classes or "".join(spool.classes).isascii()):
        proven = set(string.printable).union(*spool.origins(reading.positions["train"]))
        if names := [name for name in spool.classes if not proven.issuperset(name)]:
            yield fault("text-encoding", "classes", names=names[:5], **guess.facts)


def _classes(reading: Reading, is_cut: bool) -> Iterator[Finding]:
    train, classes, spec = reading.sources["train"], reading.spool.classes, reading.spec
    if train.classes or spec.classes:  # whoever lists the classes means them
        return
    counts = np.bincount(reading.spool.labels[reading.positions["train"]])
    samples, count, name = int(counts.sum()), len(classes), train.name
    if count == 1:
        # One split by itself may serve anything, but a score on one class is always 100%.
        found = fault if is_cut or len(reading.positions) > 1 else warning
        yield found("single-class", "one", source=name, name=classes[0])
    # Whoever makes a folder for each number most likely means them as classes.
    of_numbers = warning if train.is_folders else fault
    if samples >= 8 and count >= 0.8 * samples:
        yield of_numbers(
            "not-classes", "ids", source=name, classes=count, samples=samples, names=classes[:3]
        )
        return
    if alike := lookalikes(classes):
        yield fault("similar-classes", "alike", names=alike[0], count=len(alike))
    if several := _several(classes):
        yield fault("multi-label", "joined", source=name, names=list(map(repr, several[:3])))
    if _is_quantity(classes, counts, spec.label_key or ""):
        low, high = classes[0], classes[-1]
        yield of_numbers("not-classes", "quantity", source=name, classes=count, low=low, high=high)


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
    return bool(is_range or is_scattered or names_quantity(column))


def _conflicting_labels(spool: Spool) -> Iterator[Finding]:
    order = np.argsort(spool.digests, kind="stable")
    digests, labels = spool.digests[order], spool.labels[order]
    clashes = np.flatnonzero((digests[1:] == digests[:-1]) & (labels[1:] != labels[:-1]))
    if len(clashes):
        first, second = spool.origins(order[clashes[0] : clashes[0] + 2])
        count = len(np.unique(digests[clashes]))
        # A few are noise in the labels, as most data sets have.
        found = fault if np.isin(digests, digests[clashes]).mean() > 0.1 else warning
        yield found("conflicting-labels", "duplicates", count=count, first=first, second=second)


def _group_leaks(reading: Reading, groups: np.ndarray) -> Iterator[Finding]:
    """The groups of earlier packs are bare numbers, which two packs may have in common."""
    spec, names = reading.spec, list(reading.spool.group_numbers)
    if key := spec.group_column or spec.group_pattern or reading.group_column:
        for first, second, leaked in _spanning(groups, reading.positions):
            shared = [names[number] for number in np.unique(groups[leaked])]
            yield fault(
                "group-leak",
                "spanning",
                key=key,
                first=first,
                second=second,
                count=len(shared),
                names=shared[:3],
            )


def duplicates_across(spool: Spool, parts: Parts) -> Iterator[str]:
    """A run's verdict counts these by itself, so they are no findings of the pack."""
    for first, second, leaked in _spanning(spool.digests, parts):
        yield (
            f"{len(leaked):,} of {len(parts[second]):,} {second} images are also in the {first} "
            f"split, which flatters the score. Among them: {some(spool.origins(leaked[:5]))}"
        )


def _spanning(keys: np.ndarray, parts: Parts) -> Iterator[tuple[str, str, np.ndarray]]:
    """Two splits, and the positions in the second whose key is in the first too."""
    for (first, earlier), (second, held) in itertools.combinations(parts.items(), 2):
        if len(leaked := held[np.isin(keys[held], keys[earlier])]):
            yield first, second, leaked
