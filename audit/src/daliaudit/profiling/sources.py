"""Time each `external_source` as the program calls it, and keep copies of its first batches.

A source has a state, and may never end a call, so it is not called again. Only a parallel one is:
its work is in other processes, and DALI itself calls copies of it.
"""

import sys
import threading
from collections import defaultdict
from typing import Any

import numpy as np
from nvidia.dali.tensors import TensorCPU, TensorListCPU

from daliaudit.hooks import around, note_failure
from daliaudit.profiling.clock import Cost, Stopwatch

_TIMED_CALLS = 100
_KEPT_SAMPLES, _KEPT_BYTES = 128, 1 << 27


class Sources:
    """Of one pipeline, by the names of their operators."""

    def __init__(self) -> None:
        self.batches: dict[str, list[Any]] = defaultdict(list)
        self.calls: dict[tuple[str, str], list[Cost]] = defaultdict(list)
        self._fed: dict[str, list[int]] = defaultdict(list)
        self._bytes = 0

    def fed(self, name: str, batch: Any) -> None:
        """The sources of a pipeline must stay in step, so `replay` plays the batches of all."""
        sizes = self._fed[name]
        if not sizes or (sum(sizes) < _KEPT_SAMPLES and self._bytes < _KEPT_BYTES):
            samples = [batch[index] for index in range(len(batch))]
            arrays = [np.array(s if isinstance(s, TensorCPU) else s.as_cpu()) for s in samples]
            self._bytes += sum(array.nbytes for array in arrays)
            tensors = [TensorCPU(array, samples[0].layout()) for array in arrays]
            self.batches[name].append(TensorListCPU(tensors))
        if len(sizes) < _TIMED_CALLS:
            sizes.append(len(batch))

    def us_per_sample(self, name: str) -> tuple[float, float]:
        """On the CPU and off it. A first call may open files or import, so it is left out."""
        sizes = self._fed[name] or [1]
        means = [
            np.mean([(call.cpu_s, call.other_s) for call in calls[1:] or calls], axis=0)
            for (owner, _), calls in self.calls.items()
            if owner == name and calls
        ]
        cpu_us, other_us = sum(means, np.zeros(2)) * 1e6 / np.mean(sizes)
        return float(cpu_us), float(other_us)


class _Call(threading.local):
    is_timed = False
    prepared: Any = None


_call = _Call()


def install(dali: Any) -> None:
    module = sys.modules["nvidia.dali.external_source"]

    @around(module._ExternalSourceGroup, "get_batch")
    def get_batch(original: Any, group: Any, pipe: Any, *rest: Any) -> Any:
        return _timed(pipe, group.utilized_instances[0].name, original, group, pipe, *rest)

    @around(module, "_prep_data_for_feed_input")  # from whatever a source returns to DALI's tensors
    def prepare(original: Any, *arguments: Any) -> Any:
        _call.prepared = original(*arguments)
        return _call.prepared

    @around(dali.Pipeline, "_feed_input")
    def feed(original: Any, pipe: Any, name: str, *rest: Any, **named: Any) -> None:
        _timed(pipe, name, original, pipe, name, *rest, **named)
        batch, _call.prepared = _call.prepared, None
        if sources := getattr(pipe, "_daliaudit_sources", None):
            try:
                sources.fed(name, batch)
            except Exception as error:
                pipe._daliaudit_sources = None
                note_failure(error)


def watch(pipe: Any) -> Sources:
    pipe._daliaudit_sources = Sources()
    kind = type(pipe)
    if not hasattr(kind.iter_setup, "__wrapped__") and kind.__module__ != "nvidia.dali.pipeline":
        around(kind, "iter_setup")(_set_up)
    return pipe._daliaudit_sources


def _set_up(original: Any, pipe: Any) -> None:
    """A subclass of `Pipeline` may feed its sources from this method. The first is charged."""
    fed_by_hand = [op.name for op in pipe._ops if getattr(op, "_callback", True) is None]
    _timed(pipe, "".join(fed_by_hand[:1]), original, pipe)


def _timed(pipe: Any, name: str, function: Any, /, *arguments: Any, **named: Any) -> Any:
    sources = getattr(pipe, "_daliaudit_sources", None)
    if not sources or _call.is_timed:
        return function(*arguments, **named)
    if len(calls := sources.calls[name, function.__name__]) >= _TIMED_CALLS:
        return function(*arguments, **named)
    stopwatch, _call.is_timed = Stopwatch(this_thread=True), True
    try:
        result = function(*arguments, **named)
    finally:
        _call.is_timed = False
    calls.append(stopwatch.stop(0))
    return result
