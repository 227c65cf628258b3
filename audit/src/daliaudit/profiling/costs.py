"""What each operator costs alone, what the whole graph costs, and how fast it runs."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from nvidia.dali import fn
from nvidia.dali.data_node import DataNode

from daliaudit.operators import Node, Operator
from daliaudit.profiling.clock import Cost, Stopwatch
from daliaudit.profiling.replay import Batches, Replayer

_SAMPLES, _MOST_BATCHES, _MOST_VALUES = 128, 16, 1 << 28
"""So much is kept of the operators' inputs, or what takes half of `_ENOUGH_S`."""
_ROUNDS, _ROUND_S, _ENOUGH_S = 7, 0.003, 1.0
_WARM_UP_BATCHES, _SPEED_BATCHES, _SPEED_S = 2, 3, 0.3


def _inputs_of(operators: Sequence[Operator], replayer: Replayer, played: Batches) -> Batches:
    """Some batches of every node that an operator reads, on the device where it is made."""
    wanted = {node.name for operator in operators for node in operator.inputs}
    sources = {node.source for operator in operators for node in operator.inputs}
    nodes = [node for source in sources for node in source.outputs if node.name in wanted]
    if not nodes:
        return {}
    pipe = replayer.pipeline(nodes, played)
    pipe.run()  # timing the whole graph leaves out this batch too, and samples differ in cost
    kept: list[list[Any]] = []
    values, until = 0, time.process_time() + _ENOUGH_S / 2
    while len(kept) * replayer.batch_size < _SAMPLES and len(kept) < _MOST_BATCHES:
        kept.append([_copied(batch, pipe) for batch in pipe.run()])
        values += sum(np.prod(shape) for batch in kept[-1] for shape in batch.shape())
        if values > _MOST_VALUES or time.process_time() > until:
            break
    return {node.name: [batches[i] for batches in kept] for i, node in enumerate(nodes)}


def _copied(batch: Any, pipe: Any) -> Any:
    """DALI's older executor writes the next batch over this one."""
    return batch if pipe.exec_dynamic or not len(batch) else type(batch)(list(batch))


class _Trial:
    """A pipeline that is timed in rounds. A round takes each of its batches equally often."""

    def __init__(self, pipe: Any, batches: int = 1) -> None:
        self._pipe, self._batches = pipe, batches
        self._rounds: list[Cost] = []
        pipe.run()  # the first one allocates

    def take_a_round(self) -> None:
        """A costly operator needs only one."""
        if sum(each.cpu_s + each.other_s for each in self._rounds) > _ENOUGH_S:
            return
        stopwatch, until, runs = Stopwatch(), time.process_time() + _ROUND_S, 0
        while not runs or runs % self._batches or time.process_time() < until:
            self._pipe.run()
            runs += 1
        self._rounds.append(stopwatch.stop(runs * self._pipe.max_batch_size))

    def us_per_sample(self) -> Any:
        """On the CPU and off it. The least counts, since a disturbance only ever adds."""
        return np.min([each.us_per_sample() for each in self._rounds], axis=0)


def measure(
    operators: Sequence[Operator], outputs: Sequence[Node], replayer: Replayer, played: Batches
) -> tuple[list[tuple[float, float]], float]:
    """Microseconds for a sample: of each operator on the CPU and off it, and of the whole graph."""
    inputs = _inputs_of(operators, replayer, played)
    batches = max(map(len, inputs.values()), default=1)
    given = {operator: _filled(operator, inputs, batches) for operator in operators}
    alone = {
        operator: _Trial(replayer.pipeline(operator.outputs, own), count)
        for operator, (own, count) in given.items()
        if count  # or else it is in a branch that no sample took
    }
    counts = {len(played), *(len(own) for own, _ in given.values())}
    idle = {count: _Trial(_idle(replayer, count)) for count in counts}
    whole = _Trial(replayer.pipeline(outputs, played), batches)
    for _ in range(_ROUNDS):  # in turns, since a core's speed changes with its neighbours' work
        for trial in (*alone.values(), *idle.values(), whole):
            trial.take_a_round()

    def net(trial: _Trial, sources: int, share: float = 1.0) -> tuple[float, float]:
        cpu_us, other_us = trial.us_per_sample()
        return max(0.0, cpu_us - idle[sources].us_per_sample()[0]) * share, other_us * share

    parts = [
        net(alone[operator], len(own), count / batches) if count else (0.0, 0.0)
        for operator, (own, count) in given.items()
    ]
    return parts, net(whole, len(played))[0]


def _filled(operator: Operator, inputs: Batches, batches: int) -> tuple[Batches, int]:
    """Its inputs in the batches in which it has samples, and the number of those."""
    own = {node.name: inputs[node.name] for node in operator.inputs}
    filled = [i for i in range(batches) if all(len(each[i]) for each in own.values())]
    return {name: [each[i] for i in filled] for name, each in own.items()}, len(filled)


def _idle(replayer: Replayer, sources: int) -> Any:
    """A pipeline that takes so many inputs and does nothing costs this much already."""
    empty = {f"input {n}": [np.zeros((replayer.batch_size, 0), np.uint8)] for n in range(sources)}
    return replayer.pipeline(list(map(DataNode, empty)) or [fn.random.coin_flip()], empty)


def samples_per_s(pipe: Any) -> float:
    """It is drawn from as an iterator does, which asks for the next batch as it takes one."""

    def draw() -> int:
        samples = len(pipe.share_outputs()[0])
        pipe.release_outputs()
        pipe.schedule_run()
        return samples

    pipe.schedule_run()
    for _ in range(_WARM_UP_BATCHES):
        draw()
    batches: list[int] = []
    began = time.perf_counter()
    while (seconds := time.perf_counter() - began) < _SPEED_S or len(batches) < _SPEED_BATCHES:
        batches.append(draw())
    return sum(batches) / seconds
