"""Time a program's draws, and its work between them.

A draw is the outermost call that asks DALI for a batch: an iterator's `next`, or a method of a
bare pipeline. The time until the thread's next draw is the work on that batch.
"""

import functools
import itertools
import threading
import time
import weakref
from contextlib import suppress
from typing import Any

from daliaudit import evidence
from daliaudit.hooks import after_import, around, note_failure
from daliaudit.profiling import devices, records

_WARM_UP_STEPS = 2
"""They compile. Meanwhile the queue fills, so its batches are left out too."""
_LOOKING_SHARE = 0.01
"""Of the program's time, the most that is spent on asking whether its devices are busy."""
_SAVE_EVERY_S = 1.0
_numbers = itertools.count()
_meters: "weakref.WeakSet[Meter]" = weakref.WeakSet()


class Meter:
    def __init__(self, pipes: list[Any]) -> None:
        watch = getattr(pipes[0], "_daliaudit_watch", None)
        self.timing = records.Timing(
            pipeline=watch.passes.pipeline.name if watch else "",
            process=evidence.process_name(),
            graph=getattr(pipes[0], "_daliaudit_graph", ""),
            pipelines=len(pipes),
        )
        self.is_broken = False
        self._name = f"{self.timing.process}-{next(_numbers)}"
        self._warm_up = _WARM_UP_STEPS + queue_depth(pipes[0])
        self._drawing_s = self._looked_at_s = self._idle_s = self._looking_s = self._saved = 0.0
        _meters.add(self)
        weakref.finalize(pipes[0], self.save)
        self.save()

    @property
    def is_warm(self) -> bool:
        return self._warm_up <= 0

    def look_at_devices(self) -> devices.Work | None:
        if not self.is_warm or self._looking_s > _LOOKING_SHARE * self.timing.seconds:
            return None
        began = time.thread_time()
        work = devices.Work()
        self._looking_s += time.thread_time() - began
        return work

    def spent(self, seconds: float, cpu_s: float) -> None:
        self.timing.seconds += seconds
        self.timing.cpu_s += cpu_s

    def drew(self, samples: int, seconds: float, cpu_s: float, idle_s: float | None) -> None:
        if not self.is_warm:
            self._warm_up -= samples > 0
            return
        self.spent(seconds, cpu_s)
        self._drawing_s += seconds
        if idle_s is not None:
            self._looked_at_s += seconds
            self._idle_s += idle_s
        timing = self.timing
        timing.samples += samples
        timing.batches += samples > 0
        timing.ended = time.time()
        timing.began = timing.began or timing.ended - seconds
        if timing.seconds > min(2 * self._saved, self._saved + _SAVE_EVERY_S):
            self.save()  # in case the process is killed

    def save(self) -> None:
        if self.timing.process == evidence.process_name():  # and not a fork of it
            idle_share = self._idle_s / self._looked_at_s if self._looked_at_s else 1.0
            self.timing.waited_s = self._drawing_s * idle_share
            self._saved = self.timing.seconds
            with suppress(FileNotFoundError):  # the folder of a test is gone once it is judged
                records.write(self.timing, self._name)


class _Timeline(threading.local):
    is_drawing = False
    samples = 0
    last: tuple[Meter, float, float] | None = None
    """The meter of the thread's last draw, and the clock and the CPU time at its end."""


_timeline = _Timeline()


@functools.cache
def install() -> None:
    after_import("nvidia.dali", _time_pipelines)
    after_import("nvidia.dali.plugin.base_iterator", _time_iterators)


def queue_depth(pipe: Any) -> int:
    return max(pipe.cpu_queue_size, pipe.gpu_queue_size) if pipe.exec_pipelined else 1


def save_all() -> None:
    for meter in list(_meters):
        meter.save()


def _time_pipelines(dali: Any) -> None:
    def counting(original: Any, pipe: Any, *arguments: Any, **named: Any) -> Any:
        outputs = original(pipe, *arguments, **named)
        if outputs and not hasattr(pipe, "_daliaudit_is_replay"):
            _timeline.samples += len(outputs[0])
        return outputs

    for name in ("outputs", "share_outputs"):
        around(dali.Pipeline, name)(counting)
    for name in ("run", "schedule_run", "outputs", "share_outputs"):
        around(dali.Pipeline, name)(_draw)


def _time_iterators(plugin: Any) -> None:
    @around(plugin._DaliBaseIterator, "__init__")
    def init(original: Any, iterator: Any, *arguments: Any, **named: Any) -> None:
        original(iterator, *arguments, **named)
        for kind in type(iterator).__mro__:
            if kind.__module__.startswith("nvidia.dali."):
                _time_next(kind)


@functools.cache
def _time_next(kind: type) -> None:
    for name in {"__next__", "_next_impl"} & set(vars(kind)):
        around(kind, name)(_draw)


def _draw(original: Any, loader: Any, /, *arguments: Any, **named: Any) -> Any:
    if _timeline.is_drawing or not (meter := _meter_of(loader)):
        return original(loader, *arguments, **named)
    meter.timing.calls_run |= original.__name__ == "run"
    _guarded(meter, _count_work, meter)
    work = _guarded(meter, meter.look_at_devices)
    _timeline.is_drawing, _timeline.samples = True, 0
    began, cpu_before = time.perf_counter(), time.process_time()
    try:
        return original(loader, *arguments, **named)
    finally:
        _timeline.is_drawing = False
        _guarded(meter, _count_draw, meter, work, began, cpu_before)


def _count_work(meter: Meter) -> None:
    """Since the last draw. The timer's own time counts as neither work nor waiting."""
    if _timeline.last and meter.is_warm:  # else the time went on setting up this loader
        previous, then, cpu_then = _timeline.last
        if previous.is_warm:
            previous.spent(time.perf_counter() - then, time.process_time() - cpu_then)


def _count_draw(meter: Meter, work: devices.Work | None, began: float, cpu_before: float) -> None:
    ended, cpu = time.perf_counter(), time.process_time()
    idle_s = work.idle_s(began, ended) if work else None
    if meter.is_warm and threading.current_thread() is not threading.main_thread():
        meter.timing.is_in_background = True
    meter.drew(_timeline.samples, ended - began, cpu - cpu_before, idle_s)
    _timeline.last = meter, time.perf_counter(), time.process_time()


def _meter_of(loader: Any) -> Meter | None:
    """An iterator shares that of its first pipeline, which its `reset` calls by itself."""
    pipes = vars(loader).get("_pipes", [loader])
    if not hasattr(pipes[0], "_daliaudit_meter"):
        if hasattr(pipes[0], "_daliaudit_is_replay"):
            return None
        pipes[0].build()
        try:
            meter = Meter(pipes)
        except Exception as error:
            meter = None
            note_failure(error)
        for pipe in pipes:
            pipe._daliaudit_meter = meter
    meter = pipes[0]._daliaudit_meter
    return meter if meter and not meter.is_broken else None


def _guarded(meter: Meter, step: Any, *arguments: Any) -> Any:
    try:
        return step(*arguments)
    except Exception as error:
        meter.is_broken = True
        return note_failure(error)
