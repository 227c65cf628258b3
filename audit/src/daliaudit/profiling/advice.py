"""One sentence on what to change, from a model of the program's time for a sample."""

from dataclasses import dataclass, replace

from daliaudit.profiling.records import Graph, Operator, Setting, Speed, Timing
from daliaudit.terminal import near

INPUT_BOUND = 0.1
"""The share of waiting from which the input counts as the limit."""
WORTH_IT = 1.15
_AS_GOOD = 0.95
_EXPLAINED = 0.5


@dataclass(frozen=True)
class Advice:
    kind: str
    """`none`, `setting`, `source`, `elsewhere` or `operator`."""
    message: str
    speed_up: float | None = None
    """What a setting is expected to bring, or the most that a parallel source can."""


@dataclass(frozen=True)
class _Model:
    """Seconds for a sample in one process. What runs side by side takes as long as its slowest."""

    step: float
    python: float
    """Of the sources that run in the program's own thread."""
    workers: float
    dali: float
    cores: float
    """All CPU time, spread over the cores."""
    overlaps: bool

    @property
    def seconds(self) -> float:
        if not self.overlaps:
            return max(self.step + self.python + self.dali, self.workers, self.cores)
        return max(self.step + self.python, self.dali, self.workers, self.cores)


def advise(graph: Graph, timings: list[Timing], speed: Speed) -> Advice:
    if speed.wait_share < INPUT_BOUND:
        return Advice("none", "The input is not your limit.")
    program = _Program(graph, timings, speed)
    return (
        program.better_setting()
        or program.parallel_source()
        or program.another_cause()
        or program.cheaper_operator()
    )


class _Program:
    def __init__(self, graph: Graph, timings: list[Timing], speed: Speed) -> None:
        self._graph, self._own = graph, graph.settings[0]
        self._pipelines = max(timing.pipelines for timing in timings)
        self._calls_run = any(timing.calls_run for timing in timings)
        self._seconds = speed.processes / speed.samples_per_s
        cores = graph.cores / speed.processes
        self._cores = max(1, round(cores / self._pipelines))
        cpu_s = sum(timing.cpu_s for timing in timings) / sum(t.samples for t in timings)
        self._sources = [op for op in graph.operators if op.workers is not None]
        pooled = [op for op in self._sources if op.workers]
        self._now = _Model(
            step=self._seconds * (1 - speed.wait_share),
            python=sum(op.cost for op in self._sources if not op.workers) / 1e6,
            workers=sum(op.cost / (op.workers or 1) for op in pooled) / 1e6 / self._pipelines,
            dali=0.0,
            cores=(cpu_s + sum(op.cpu_us_per_sample for op in pooled) / 1e6) / cores,
            overlaps=True,
        )
        self._now = self._with(self._own)

    def _with(self, setting: Setting) -> _Model:
        """`run()` starts a batch and then waits for the oldest, so it needs a queue to overlap."""
        dali = 1 / setting.samples_per_s / self._pipelines
        return replace(self._now, dali=dali, overlaps=setting.depth > 1 or not self._calls_run)

    def _speed_up(self, changed: _Model) -> float:
        """Time that the model does not explain is taken to stay."""
        unexplained = max(0.0, self._seconds - self._now.seconds)
        gain = (self._now.seconds + unexplained) / max(changed.seconds + unexplained, 1e-12)
        return min(gain, self._seconds / max(self._now.step, 1e-12))

    def better_setting(self) -> Advice | None:
        most = max(self._cores, self._own.threads)
        gains = {
            s: self._speed_up(self._with(s)) for s in self._graph.settings if s.threads <= most
        }
        enough = max(WORTH_IT, _AS_GOOD * max(gains.values()))
        if not (good := [setting for setting, gain in gains.items() if gain >= enough]):
            return None
        best = min(good, key=lambda setting: (setting.depth, setting.threads))
        changes = [f"num_threads={best.threads}"] * (best.threads != self._own.threads)
        changes += [f"prefetch_queue_depth={best.depth}"] * (best.depth != self._own.depth)
        message = f"Set {' and '.join(changes)}, and the program should run about"
        return Advice("setting", f"{message} {times(gains[best])}.", gains[best])

    def parallel_source(self) -> Advice | None:
        if not self._sources:
            return None
        source, now = self._sources[0], self._now
        cost = source.cost / 1e6
        workers = self._cores
        if source.other_us_per_sample > source.cpu_us_per_sample:  # a sleeper needs no core
            workers = max(4, 2 * workers, 2 * (source.workers or 0))
        changed = replace(
            now,
            python=now.python - (0 if source.workers else cost),
            workers=cost / workers / self._pipelines,
        )
        if (gain := self._speed_up(changed)) < WORTH_IT:
            return None
        change = f"py_num_workers={workers}"
        change = change if source.workers else f"parallel=True on it and {change}"
        message = f"The source at {place(source)} holds the program up: set {change}"
        return Advice("source", f"{message}, and it could run up to {times(gain)}.", gain)

    def another_cause(self) -> Advice | None:
        if self._now.seconds > _EXPLAINED * self._seconds:
            return None
        message = (
            "The pipeline alone is much faster than the program finds it, so look outside its "
            "operators: at cold storage, busy cores, or batches so small that handing them over "
            "takes the time."
        )
        return Advice("elsewhere", message)

    def cheaper_operator(self) -> Advice:
        first = self._graph.operators[0]
        share = first.cost / sum(operator.cost for operator in self._graph.operators)
        remedy = "make it cheaper"
        if first.could_run_on:
            remedy += f' or run it with device="{first.could_run_on}"'
        message = (
            f"More threads or a deeper queue brought little, and {first.name} at {place(first)} is "
            f"{share:.0%} of the pipeline's cost: {remedy}."
        )
        return Advice("operator", message)


def times(factor: float) -> str:
    return f"{factor:.{1 if factor < 10 else 0}f} times as fast"


def place(of: Operator | Graph) -> str:
    return f"{near(of.file)}:{of.line}" if of.file else "an unknown line"
