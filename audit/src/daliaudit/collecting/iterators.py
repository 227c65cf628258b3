"""The wrappers around DALI's iterators, which know what the program gets and where a pass ends."""

import functools
from typing import Any

from daliaudit import evidence, operators
from daliaudit.collecting.pipelines import watch_of
from daliaudit.collecting.watch import Watch, guarded
from daliaudit.findings import fault
from daliaudit.hooks import around, note_failure

_STOPS_OF_AN_EMPTY_PASS = 3
"""A prefetcher may ask once more after the end, and that is no new pass."""


def init(original: Any, iterator: Any, *arguments: Any, **named: Any) -> None:
    """Around the constructor of the base class that the plugins of all frameworks share."""
    original(iterator, *arguments, **named)
    try:
        watches = [watch for pipe in iterator._pipes if (watch := watch_of(pipe))]
        if len(watches) == len(iterator._pipes):
            iterator._daliaudit_watch = _IteratorWatch(iterator, watches)
    except Exception as error:
        note_failure(error)


class _IteratorWatch:
    def __init__(self, iterator: Any, watches: list[Watch]) -> None:
        self.is_broken = False
        self._watches = watches
        self._stops = 0
        self._has_begun = False
        owner = _wrap(type(iterator))
        # A plugin's constructor draws a batch, and delivers it later.
        self._is_prefetching = iterator._prepare_first_batch and "nvidia" in owner.__module__
        self._may_be_empty = any(pipe.is_restored_from_checkpoint for pipe in iterator._pipes)
        name, policy = watches[0].passes.pipeline.name, iterator._last_batch_policy.name
        for watch, pipe in zip(watches, iterator._pipes, strict=True):
            watch.join(pipe, name, iterator._reader_name, policy)
            is_endless = iterator._size < 0 and watch.passes.pipeline.source.records
            watch.has_iterator = not is_endless

    def began(self) -> None:
        self._has_begun = True

    @guarded
    def delivered(self, iterator: Any, batch: Any) -> None:
        if self._is_prefetching:
            self._is_prefetching = False
            return
        self._stops, self._has_begun, self._may_be_empty = 0, False, False
        is_partial = iterator._last_batch_policy.name == "PARTIAL"
        for index, watch in enumerate(self._watches):
            shard = int(iterator._shards_id[index]) if iterator._reader_name else None
            watch.delivered(_length(batch, index) if is_partial else None, shard)
        if iterator._size > 0:
            drops_next = iterator._advance_and_check_drop_last(dry_run=True, end_iteration=False)
            if drops_next or iterator._counter >= iterator._size:
                is_whole = bool(iterator._reader_name) or self._covers_the_data(iterator)
                for watch in self._watches:
                    watch.ended(is_whole)

    def _covers_the_data(self, iterator: Any) -> bool:
        """With `size`, a program may end its passes early on purpose."""
        sources = [watch.passes.pipeline.source for watch in self._watches]
        due = sum(source.shard_size(source.shard) for source in sources)
        return due > 0 and iterator._size > due - iterator.batch_size * len(sources)

    @guarded
    def stopped(self) -> None:
        self._stops += 1
        is_empty = self._has_begun or self._stops >= _STOPS_OF_AN_EMPTY_PASS
        if is_empty and not (self._may_be_empty or self._is_prefetching):
            message = "this loop gets no batch, since its iterator has reached its end"
            remedy = "Pass `auto_reset=True`, and give an `external_source` `cycle='raise'`."
            evidence.write(fault("epoch", operators.calling_site(), message, remedy))
        self._has_begun = self._is_prefetching = self._may_be_empty = False
        for watch in self._watches[1:]:  # DALI asks no further once the first has run dry
            if watch.has_iterator and not watch.passes.pipeline.source.records:
                watch.ran_dry()


def _length(batch: list[dict[str, Any]], index: int) -> int:
    """Of one pipeline's part, from which `LastBatchPolicy.PARTIAL` may have cut the end."""
    if index >= len(batch):
        return 0
    first = next(iter(batch[index].values()))
    return first.shape()[0] if callable(getattr(first, "shape", None)) else len(first)


def _wrap(kind: type) -> type:
    """Wrap the class that makes the batches: a plugin's, whatever its subclasses do with them."""
    owners = [c for c in kind.__mro__ if "__next__" in vars(c) and hasattr(c, "_get_outputs")]
    _wrap_once(owners[-1], owners[-2])
    return owners[-2]


@functools.cache
def _wrap_once(base: type, owner: type) -> None:
    around(owner, "_next_impl" if "_next_impl" in vars(owner) else "__next__")(_next)
    if not hasattr(base.__iter__, "__wrapped__"):  # type: ignore[attr-defined]
        around(base, "__iter__")(_iter)


def _iter(original: Any, iterator: Any) -> Any:
    if watch := getattr(iterator, "_daliaudit_watch", None):
        watch.began()
    return original(iterator)


def _next(original: Any, iterator: Any) -> Any:
    if not (watch := getattr(iterator, "_daliaudit_watch", None)):
        return original(iterator)
    try:
        batch = original(iterator)
    except StopIteration:
        watch.stopped()
        raise
    watch.delivered(iterator, batch)
    return batch
