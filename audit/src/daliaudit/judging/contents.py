"""What the passes hold. The kinds `overlap`, `labels`, `shuffle` and `same-draws`."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from daliaudit.evidence import NO_LABEL
from daliaudit.findings import Finding, fault, unchecked, warning
from daliaudit.judging.loaders import Epoch, Loader, Part, distinct, grouped

_COMPARED_EPOCHS = 3
_NATURAL_COPIES = 0.05
"""The share of an `external_source`'s samples that may equal others in a sound data set."""
_POOL_REUSED = 1.25
"""The trainings of several folds share samples. Ranks and parts of one training do not."""


def _first_epochs(loader: Loader) -> list[Epoch]:
    return [epoch for epoch in loader.epochs if epoch.is_named][:_COMPARED_EPOCHS]


def _is_beyond_chance(loader: Loader, found: int, among: int) -> bool:
    return found > (_NATURAL_COPIES * among if loader.source.records is None else 0)


def _shared(ids: Any, known: Any) -> int:
    """Both are sorted, and without repeats."""
    return int(np.count_nonzero(known[np.searchsorted(known, ids) % len(known)] == ids))


def overlap(loaders: list[Loader]) -> Iterator[Finding]:
    training = [_first_epochs(loader) for loader in loaders if loader.is_training]
    trained = [distinct(np.concatenate([e.ids() for e in each])) for each in training if each]
    if not trained:
        return
    known = distinct(np.concatenate(trained))
    are_folds = sum(map(len, trained)) > _POOL_REUSED * len(known)
    leaking, has_a_clean_one = [], False
    for loader in (loader for loader in loaders if loader.is_training is False):
        whole = [epoch for epoch in _first_epochs(loader) if epoch.is_whole]
        ids = distinct(whole[0].ids()) if whole else known[:0]
        shared = _shared(ids, known)
        if not _is_beyond_chance(loader, shared, len(ids)):
            has_a_clean_one |= bool(loader.drawn)
        elif are_folds and not all(
            _is_beyond_chance(loader, _shared(ids, each), len(ids)) for each in trained
        ):
            cause = f"one training reads samples of {loader.data} and another does not, as with"
            message = f"{cause} folds, and nothing tells which model they score"
            yield unchecked("overlap", loader.site, message, loader.data)
        else:
            leaking.append((loader, f"{shared:,} of the {len(ids):,} samples of {loader.data}"))
    for loader, share in leaking:
        message = f"{share} are both evaluated and trained on"
        yield (warning if has_a_clean_one else fault)(
            "overlap", loader.site, message, data=loader.data
        )


def _labelled(epoch: Epoch) -> Any:
    """Its samples that came once, if they have classes. An index or a constant is no class."""
    samples = np.concatenate([part.samples() for part in epoch.parts])
    samples = samples[samples["label"] != NO_LABEL]
    if not 2 <= len(np.unique(samples["label"])) <= len(samples) / 2:
        return samples[:0]
    _, first, counts = np.unique(samples["id"], return_index=True, return_counts=True)
    return samples[first[counts == 1]]


def labels(loaders: list[Loader]) -> Iterator[Finding]:
    """A reader's names hold across loaders. A source's digests are compared only with its own."""

    def scope(loader: Loader) -> object:
        steps = loader.drawn[0].label_steps
        return steps if loader.source.records is not None else id(loader)

    comparable = (each for each in loaders if each.drawn and not each.drawn[0].is_tiny)
    for group in grouped(comparable, scope):
        epochs = [epoch for loader in group for epoch in _first_epochs(loader)]
        if len(epochs) < 2:
            continue
        parts = list(map(_labelled, epochs))
        ends = np.cumsum([len(part) for part in parts])
        samples = np.concatenate(parts)
        order = np.argsort(samples["id"], kind="stable")
        ids, given = samples["id"][order], samples["label"][order]
        (changes,) = np.nonzero((ids[1:] == ids[:-1]) & (given[1:] != given[:-1]))
        changed = len(np.unique(ids[changes]))
        if _is_beyond_chance(group[0], changed, len(parts[0])):
            at = changes[0]
            loader = epochs[np.searchsorted(ends, order[at + 1], side="right")].team.loader
            message = f"{changed:,} samples of {loader.data} have different labels in two passes"
            example = f"such as {given[at]} and {given[at + 1]}"
            yield fault("labels", loader.site, f"{message}, {example}", data=loader.data)


def shuffle(loaders: list[Loader]) -> Iterator[Finding]:
    for loader in loaders:
        whole = [epoch for epoch in loader.epochs if epoch.is_whole]
        if not (loader.is_training and loader.source.shuffles and whole):
            continue
        size = loader.pipelines[0].batch_size
        # Without each pipeline's last batch, which may be all padding
        parts = [
            part.samples()["label"][: (part.size - 1) // size * size] for part in whole[0].parts
        ]
        batches = np.sort(np.concatenate(parts).reshape(-1, size))
        if not batches.size or NO_LABEL in batches:
            continue
        shares = np.unique(batches, return_counts=True)[1] / batches.size
        mixed = np.sum(1 - (1 - shares) ** size)
        found = 1 + np.count_nonzero(np.diff(batches)) / len(batches)
        is_beyond_chance = mixed - found > 2 * np.sqrt(max(mixed - 1, 0) / len(batches))
        if found - 1 < (mixed - 1) / 2 and is_beyond_chance:
            message = (
                f"a shuffled batch of {loader.data} holds {found:.1f} classes on average, where "
                f"well mixed ones would hold {mixed:.1f}"
            )
            yield warning("shuffle", loader.site, message, data=loader.data)


def same_draws(loaders: list[Loader]) -> Iterator[Finding]:
    for loader in (loader for loader in loaders if loader.is_training):
        random = loader.pipelines[0].random
        if not (random or loader.source.shuffles):
            continue
        # Pipelines that one loop built anew. Those of two calls may be compared on purpose.
        for lane in grouped(loader.drawn, lambda p: (p.process, p.rank, p.source.shard, p.stack)):
            parts = [part for p in lane for part in loader.parts[p.name] if part.noted.is_whole]
            if any(itertools.starmap(_is_replay, itertools.pairwise(parts))):
                draws = " and the same random draws" if random else ""
                message = f"two passes in a row over {loader.data} have the same order{draws}"
                yield fault("same-draws", loader.site, message, data=loader.data)
        for team in loader.teams if random else ():
            seeded = (pipeline for pipeline in team.pipelines if pipeline.seeds)
            alike = max(map(len, grouped(seeded, lambda pipeline: pipeline.seeds)), default=0)
            if alike > 1:
                message = f"`{random[0].name}` draws the same numbers in {alike} shards"
                remedy = "Add the shard's number to the `seed`."
                yield warning("same-draws", random[0].site, message, remedy, loader.data)


def _is_replay(first: Part, second: Part) -> bool:
    before, after = first.pipeline, second.pipeline
    is_built_anew = before.name != after.name and first.noted.epoch == second.noted.epoch
    has_same_seeds = before.seeds is not None and before.seeds == after.seeds
    is_beside = bool(before.iterator) and before.iterator == after.iterator
    if is_beside or not (is_built_anew and has_same_seeds and first.noted.is_named):
        return False
    return first.size > 8 and np.array_equal(first.ids(), second.ids())  # fewer may be by chance
