"""The wrappers around `Pipeline`. Every batch passes one of them, whoever asks for it."""

import sys
from typing import Any

from daliaudit import evidence, operators
from daliaudit.collecting.watch import Watch
from daliaudit.findings import AUDIT, unchecked
from daliaudit.hooks import around, note_failure

_SERIALIZED = (
    "a serialized pipeline runs where the audit cannot see, as it does in TensorFlow's "
    "`DALIDataset`; draw from the pipeline itself with `run()` to check it"
)


def watch_of(pipe: Any) -> Watch | None:
    return getattr(pipe, "_daliaudit_watch", None)


def install(dali: Any) -> None:
    @around(dali.Pipeline, "build")
    def build(original: Any, pipe: Any, *arguments: Any, **named: Any) -> None:
        original(pipe, *arguments, **named)
        if not hasattr(pipe, "_daliaudit_watch"):
            pipe._daliaudit_watch = None  # first, since describing it calls `build` again
            _start_watching(pipe)

    @around(dali.Pipeline, "serialize")
    def serialize(original: Any, pipe: Any, *arguments: Any, **named: Any) -> Any:
        _note_unseen(_SERIALIZED)
        return original(pipe, *arguments, **named)

    @around(dali.Pipeline, "_feed_input")
    def feed(original: Any, pipe: Any, name: str, batch: Any, *rest: Any, **named: Any) -> None:
        original(pipe, name, batch, *rest, **named)
        if watch := watch_of(pipe):
            watch.fed(name, batch)

    around(dali.Pipeline, "outputs")(_draw)
    around(dali.Pipeline, "share_outputs")(_draw)
    _watch_last_batches(sys.modules["nvidia.dali.external_source"]._ExternalSourceGroup)


def _start_watching(pipe: Any) -> None:
    try:
        if not pipe._ops:
            _note_unseen(_SERIALIZED)
        elif not operators.arguments(pipe._ops[0]):
            _note_unseen("this pipeline was made before the audit began")
        else:
            pipe._daliaudit_watch = Watch(pipe)
    except Exception as error:
        note_failure(error)


def _note_unseen(why: str) -> None:
    try:
        evidence.write(unchecked(AUDIT, operators.calling_site(), why))
    except OSError as error:
        note_failure(error)


def _draw(original: Any, pipe: Any, *arguments: Any, **named: Any) -> Any:
    if not (watch := watch_of(pipe)):
        return original(pipe, *arguments, **named)
    try:
        outputs = original(pipe, *arguments, **named)
    except StopIteration:
        watch.ran_dry()
        raise
    watch.fetched(pipe, outputs)
    return outputs


def _watch_last_batches(group: Any) -> None:
    """If a source of single samples stops within a batch, DALI drops that batch without a word."""

    @around(group, "callback_args")
    def arguments_for(original: Any, source: Any, index: Any, *rest: Any, **named: Any) -> Any:
        source._daliaudit_index = index
        return original(source, index, *rest, **named)

    @around(group, "get_batch")
    def get_batch(original: Any, source: Any, pipe: Any, *rest: Any, **named: Any) -> Any:
        try:
            return original(source, pipe, *rest, **named)
        except StopIteration:
            if watch := watch_of(pipe):
                watch.source_stopped(lost=getattr(source, "_daliaudit_index", None) or 0)
            raise
