"""Remember each graph that the program draws from, and measure it once the program has ended.

So nothing that is measured can change the program's batches, or its own timing.
"""

import fcntl
import hashlib
import os
import sys
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

from nvidia.dali import ops

from daliaudit import evidence, operators
from daliaudit.hooks import around, note_failure
from daliaudit.profiling import costs, records, sources, waiting
from daliaudit.profiling.clock import OtherPrograms, Stopwatch
from daliaudit.profiling.records import Graph, Setting
from daliaudit.profiling.replay import Batches, Replayer

_DIFFER_BETWEEN_SHARDS = ("shard_id", "seed", "name", "function_id")
_plans: dict[str, "_Plan"] = {}


def install(dali: Any) -> None:
    sources.install(dali)

    @around(dali.Pipeline, "build")
    def build(original: Any, pipe: Any, *arguments: Any, **named: Any) -> None:
        original(pipe, *arguments, **named)
        if not hasattr(pipe, "_daliaudit_graph") and not hasattr(pipe, "_daliaudit_is_replay"):
            pipe._daliaudit_graph = _key(pipe) if pipe._ops else ""

    @around(dali.Pipeline, "schedule_run")
    def schedule_run(original: Any, pipe: Any) -> None:
        pipe.build()
        if (key := getattr(pipe, "_daliaudit_graph", "")) and key not in _plans:
            _plans[key] = _Plan(pipe, key)
        original(pipe)

    # Python calls this before `atexit` removes temporary data, and so does `multiprocessing`.
    @around(threading, "_shutdown")
    def shutdown(join_threads: Any) -> None:
        join_threads()
        try:
            _measure_all()
        except KeyboardInterrupt:
            pass
        except Exception as error:
            note_failure(error)


def _key(pipe: Any) -> str:
    """The same for the shards of a job, and for a pipeline that is built anew in each epoch."""
    parts: list[Any] = [pipe.max_batch_size, pipe.num_threads, waiting.queue_depth(pipe)]
    for operator in pipe._ops:
        given = operators.arguments(operator).items()
        parts += [operators.shown_name(operator), operators.site(operator)]
        parts += [
            (name, value)
            for name, value in given
            if name not in _DIFFER_BETWEEN_SHARDS
            and not name.startswith("_")
            and isinstance(value, str | int | float)
        ]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _measure_all() -> None:
    waiting.save_all()
    folder = evidence.current_folder()
    plans = [plan for plan in _plans.values() if plan.process == os.getpid()]
    if not plans or not folder:
        return
    with open(Path(folder, "measuring.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # ranks would take each other's cores
        measured = {graph.key for graph in records.read(folder, Graph) if graph.operators}
        for plan in plans:
            if plan.graph.key not in measured:
                records.write(plan.measure(), plan.graph.key)


class _Plan:
    def __init__(self, pipe: Any, key: str) -> None:
        self.process = os.getpid()
        self._operators, self._outputs = list(pipe._ops), list(pipe._graph_outputs)
        self._replayer, self._sources = Replayer(pipe), sources.watch(pipe)
        self._own = pipe.num_threads, waiting.queue_depth(pipe)
        self._workers, self._has_queue = pipe.py_num_workers, pipe.exec_pipelined
        site = operators.site(next(filter(operators.is_source, pipe._ops), pipe._ops[0]))
        self.graph = Graph(
            key=key,
            file=site.file,
            line=site.line,
            batch_size=self._replayer.batch_size,
            cores=len(os.sched_getaffinity(0)),
            uses_stand_in=hasattr(pipe, "_stands_in_for") and self._asks_for_a_gpu(),
        )
        unfinished = "its process ended before it was measured"
        if not any(Path(evidence.current_folder() or "").glob(f"Graph-{key}.json")):
            records.write(replace(self.graph, error=unfinished), key)

    def _asks_for_a_gpu(self) -> bool:
        return any(operator._op.device != "cpu" for operator in self._operators)

    def measure(self) -> Graph:
        print("daliaudit: the program has ended; timing its operators", file=sys.stderr)
        try:
            played = self._played()
            timed, whole_us = self._costs(played)
            others = OtherPrograms()
            settings = self._settings(played)
        except Exception as error:
            return replace(self.graph, error=f"running it again failed: {_cause(error)}")
        return replace(
            self.graph,
            operators=sorted(timed, key=lambda operator: -operator.cost),
            whole_cpu_us_per_sample=whole_us,
            settings=settings,
            busy_share=others.share_of_cores(),
        )

    def _played(self) -> Batches:
        fed = [op for op in self._operators if operators.schema_name(op) == "ExternalSource"]
        batches = {op.outputs[0].name: self._sources.batches[op.name] for op in fed}
        if not all(batches.values()):
            raise ValueError("one of its sources gave no batch")
        count = min(map(len, batches.values()), default=0)
        return {name: each[:count] for name, each in batches.items()}

    def _costs(self, played: Batches) -> tuple[list[records.Operator], float]:
        computing = [op for op in self._operators if op.outputs and _computes(op)]
        parts, whole_us = costs.measure(computing, self._outputs, self._replayer, played)
        timed = [_record(op, *cost) for op, cost in zip(computing, parts, strict=True)]
        python = self._python()
        return timed + python, whole_us + sum(source.cpu_us_per_sample for source in python)

    def _python(self) -> list[records.Operator]:
        """One for each call of `external_source`, however many outputs it has."""
        found = []
        for group in dict.fromkeys(op._group for op in self._operators if hasattr(op, "_group")):
            parts = [self._sources.us_per_sample(op.name) for op in group.utilized_instances]
            if group.parallel:
                parts.append(_call_again(group, self._replayer.batch_size))
            cpu_us, other_us = map(sum, zip(*parts, strict=True))
            record = _record(group.utilized_instances[0], cpu_us, other_us)
            found.append(replace(record, workers=self._workers if group.parallel else 0))
        return found

    def _settings(self, played: Batches) -> list[Setting]:
        def tried(threads: int, depth: int) -> Setting:
            pipe = self._replayer.pipeline(self._outputs, played, threads, depth)
            return Setting(threads, depth, costs.samples_per_s(pipe))

        (threads, depth), cores = self._own, self.graph.cores
        others = {min(count, cores) for count in (1, 2 * threads, 4 * threads, cores)} - {threads}
        settings = [tried(count, depth) for count in (threads, *sorted(others))]
        if self._has_queue:
            best = max(settings, key=lambda setting: setting.samples_per_s)
            settings.append(tried(best.threads, 2 * depth))
        best = max(settings, key=lambda setting: setting.samples_per_s)
        if best is not settings[0]:  # a passing disturbance must not make the program's look slow
            again = tried(threads, depth)
            settings[0] = max(settings[0], again, key=lambda setting: setting.samples_per_s)
        return settings


def _computes(operator: operators.Operator) -> bool:
    """The others hand on what a source gave, or sort samples into the branches of an `if`."""
    name = operators.schema_name(operator)
    return name not in ("ExternalSource", "_conditional__Split", "_conditional__Merge")


def _record(operator: operators.Operator, cpu_us: float, other_us: float) -> records.Operator:
    name, site = operators.shown_name(operator), operators.site(operator)
    device, schema_name = operator._op.device, getattr(operator._op, "schema_name", "")
    forms = {"mixed": ops.mixed_ops(), "gpu": ops.gpu_ops()}
    other = next((form for form, names in forms.items() if schema_name in names), "")
    can_move = (
        device == "cpu" and not operators.is_source(operator) and "Function" not in schema_name
    )
    return records.Operator(name, site.file, site.line, device, cpu_us, other_us, other * can_move)


def _call_again(group: Any, batch_size: int) -> tuple[float, float]:
    """The cheaper of two batches of a parallel source, since the first may open its files."""
    rounds = []
    for _ in range(2):
        group.reset_indices()
        stopwatch = Stopwatch(this_thread=True)
        group.get_batch(None, batch_size, 0)
        rounds.append(stopwatch.stop(batch_size).us_per_sample())
    return min(rounds, key=sum)


def _cause(error: Exception) -> str:
    """DALI puts the cause after a traceback, and may add its own stack."""
    text = str(error).split("encountered:")[-1].split("Stacktrace")[0].strip()
    return text.splitlines()[0] if text else repr(error)
