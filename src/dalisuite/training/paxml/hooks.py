"""Let the audit and the meter look into Paxml's training and evaluation loops."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from paxml import programs
from praxis import py_utils

from dalisuite.loading import Batch
from dalisuite.training.evidence import Evidence
from dalisuite.training.job import Job
from dalisuite.training.meter import Meter
from dalisuite.training.paxml.inputs import DaliInput

_first_replica = py_utils.maybe_unreplicate_for_fully_replicated


@dataclass
class Observers:
    job: Job
    meter: Meter
    evidence: Evidence
    weights: Any = None


class ObservedInput(DaliInput):
    observers: Callable[[], Observers] = None  # type: ignore[assignment]  # Fiddle copies objects

    def __post_init__(self) -> None:
        super().__post_init__()
        self.observers().evidence.watch(self.name, self.iterator)

    def draw(self) -> Batch:
        if self.is_training:
            with self.observers().meter.drawing():
                batch = super().draw()
        else:
            batch = super().draw()
        self.observers().evidence.delivered(self.name, batch)
        return batch

    def _get_state_internal(self) -> bytes:
        audit = self.observers().evidence.get_state()
        return json.dumps({"iterator": self.position(), "audit": audit}).encode()

    def _set_state_internal(self, state: bytes) -> None:
        position = json.loads(state)
        self.move_to(position["iterator"])
        self.observers().evidence.set_state(position["audit"])


class ObservedTraining(programs.SingleTaskTrainProgram):
    def __init__(self, observers: Observers) -> None:
        super().__init__()
        self._observers = observers

    def setup(self, *args: Any, **kwargs: Any) -> None:
        super().setup(*args, **kwargs)
        # Paxml logs the last step only if the interval divides it.
        job = self._observers.job
        self._train_summary_handler.should_write = lambda step: job.is_due(step, job.log_interval)

    def run(self, state: Any, step: int) -> Any:
        with self._observers.meter.step(step + 1):
            return super().run(state, step)

    def train_step(self, *args: Any, **kwargs: Any) -> Any:
        step, state, out = super().train_step(*args, **kwargs)
        self._observers.meter.dispatched(out.loss)
        consumed = {key: _first_replica(out.per_example_out[key]) for key in ("ids", "mask")}
        self._observers.evidence.consumed("train", step, consumed)
        self._observers.weights = state.mdl_vars
        return step, state, out


class ObservedEvaluation(programs.SingleTaskEvalProgram):
    def __init__(self, input_p: Any, observers: Observers) -> None:
        super().__init__(input_p)
        self._observers = observers

    def run(self, state: Any, step: int) -> Any:
        self._step = step
        return super().run(state, step)

    def eval_step(self, *args: Any, **kwargs: Any) -> Any:
        out = super().eval_step(*args, **kwargs)
        consumed = _first_replica(out.per_example_out)
        self._observers.evidence.consumed(self.eval_input.name, self._step, consumed)
        return out.replace(per_example_out={})  # or Paxml splits it sample by sample, for nothing
