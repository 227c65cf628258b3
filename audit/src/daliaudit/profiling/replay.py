"""Run a graph again, or a part of it, in pipelines of our own.

An operator's spec finds its inputs by name. So a copy of the operator, after an `external_source`
with the name of each input, runs as the original did, with all of its arguments.
"""

import copy
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from nvidia.dali import Pipeline, fn

from daliaudit.operators import Node, Operator

Batches = Mapping[str, Sequence[Any]]
"""For the name of a node, the batches that are played in its place, over and over."""


class Replayer:
    """It holds nothing of the program's pipeline but its settings, so that one can be freed."""

    def __init__(self, pipe: Any) -> None:
        self.batch_size = int(pipe.max_batch_size)
        self._device = pipe.device_id
        self._executor = {
            "exec_async": pipe.exec_async,
            "exec_pipelined": pipe.exec_pipelined,
            "exec_dynamic": pipe.exec_dynamic,
        }

    def pipeline(
        self, outputs: Sequence[Node], played: Batches, threads: int = 1, depth: int = 1
    ) -> Any:
        pipe = Pipeline(
            self.batch_size, threads, self._device, 0, prefetch_queue_depth=depth, **self._executor
        )
        pipe._daliaudit_is_replay = True
        with pipe:
            graph = _Copy(played)
            pipe.set_outputs(*map(graph.node, outputs))
        pipe.build()
        return pipe


class _Copy:
    def __init__(self, played: Batches) -> None:
        self._played = played
        self._sources: dict[str, Operator] = {}
        self._operators: dict[Operator, Operator] = {}

    def node(self, old: Node) -> Node:
        new = copy.copy(old)
        new.source = self._source(old) if old.name in self._played else self._operator(old.source)
        return new

    def _operator(self, old: Operator) -> Operator:
        if old not in self._operators:
            self._operators[old] = copy.copy(old)
            self._operators[old]._inputs = [self.node(node) for node in old.inputs]
        return self._operators[old]

    def _source(self, node: Node) -> Operator:
        if node.name not in self._sources:
            batches = self._played[node.name]
            device = "gpu" if type(batches[0]).__name__ == "TensorListGPU" else "cpu"
            source = fn.external_source(
                itertools.cycle(batches), name=node.name, device=device, no_copy=True
            )
            self._sources[node.name] = source.source
        return self._sources[node.name]
