"""The one thing that a training loop reports to. It carries the meter, evidence and scores."""

import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import jax

from dalisuite.jobs.installed import installed_packages
from dalisuite.jobs.job import Job
from dalisuite.loading import Batch, BatchIterator
from dalisuite.training.harness.evidence import Evidence
from dalisuite.training.harness.meter import Meter
from dalisuite.training.harness.own_code import noted_warnings
from dalisuite.training.harness.scores import Scores

_LIBRARIES = ("jax", "jaxlib", "nvidia.dali", "flax", "optax", "numpy", "tensorflow")


class Observer:
    def __init__(self, job: Job) -> None:
        self.job = job
        self._meter, self._evidence = Meter(job), Evidence(job)
        self.scores = Scores(job)

    def watch(self, split: str, iterator: BatchIterator) -> None:
        self._evidence.watch(split, iterator)

    def starts_from(self, weights: Any) -> None:
        """The weights before step 1."""
        self._evidence.starts_from(weights)

    def draw(self, split: str, fetch: Callable[[], Batch]) -> Batch:
        """Fetch a batch of a watched split."""
        with self._meter.drawing() if split == "train" else nullcontext():
            batch = fetch()
        self._evidence.delivered(split, batch)
        return batch

    def batches(self, split: str, source: Iterator[Batch]) -> Iterator[Batch]:
        """`draw`, as an iterator."""
        return iter(lambda: self.draw(split, source.__next__), None)

    def consumed(self, split: str, step: int, out: Any) -> None:
        """`out` is what the model's step returned of `loss.totals`."""
        self._evidence.consumed(split, step, out)
        if split == "train":
            self._meter.dispatched(step, out["loss"])
        else:
            self.scores.consumed(split, out)

    def get_state(self) -> dict[str, Any]:
        return {**self._evidence.get_state(), "scores": self.scores.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        self._evidence.set_state(state)
        self.scores.set_state(state.get("scores", {}))

    def finish(self, weights: Any) -> dict[str, Any]:
        """The run's part of `run.json`."""
        imported = [name for name in _LIBRARIES if name in sys.modules]
        return {
            "backend": jax.default_backend(),
            "devices": jax.device_count(),
            "processes": jax.process_count(),
            "versions": {name: sys.modules[name].__version__ for name in imported},
            "packages": installed_packages(),
            "warnings": noted_warnings(self.job),
            **self._evidence.finish(weights),
            **self.scores.finish(),
            **self._meter.summary(),
        }
