"""Let the observer look into Paxml's training and evaluation loops."""

from typing import Any

from paxml import programs
from praxis import py_utils

from dalisuite.in_image.jobs import stopping
from dalisuite.in_image.training.harness.observer import Observer

_first_replica = py_utils.maybe_unreplicate_for_fully_replicated


class ObservedTraining(programs.SingleTaskTrainProgram):
    def __init__(self, observer: Observer) -> None:
        super().__init__()
        self._observer = observer
        self.weights: Any = None
        self.step = 0

    def setup(self, *args: Any, **kwargs: Any) -> None:
        super().setup(*args, **kwargs)
        # Paxml logs the last step only if the interval divides it.
        job = self._observer.job
        self._train_summary_handler.should_write = lambda step: job.is_due(step, job.log_interval)

    def should_run(self, state: Any, step: int) -> bool:
        """Paxml saves a checkpoint wherever its loop ends."""
        is_out_of_time = self.step > 0 and stopping.must_stop(self._observer.job, step)
        return super().should_run(state, step) and not is_out_of_time

    def train_step(self, step: int, state: Any, *args: Any, **kwargs: Any) -> Any:
        if step == 0:
            self._observer.starts_from(_first_replica(state.mdl_vars))
        step, state, out = super().train_step(step, state, *args, **kwargs)
        consumed = _first_replica(out.per_example_out)
        self._observer.consumed("train", step, {**consumed, "loss": out.loss})
        self.step, self.weights = step, state.mdl_vars
        return step, state, out


class ObservedEvaluation(programs.SingleTaskEvalProgram):
    def __init__(self, input_p: Any, observer: Observer) -> None:
        super().__init__(input_p)
        self._observer = observer

    def run(self, state: Any, step: int) -> Any:
        self._step = step
        out = super().run(state, step)
        self._observer.scores.evaluated(step, lambda: _first_replica(state.mdl_vars))
        return out

    def eval_step(self, *args: Any, **kwargs: Any) -> Any:
        out = super().eval_step(*args, **kwargs)
        consumed = _first_replica(out.per_example_out)
        self._observer.consumed(self.eval_input.name, self._step, consumed)
        return out.replace(per_example_out={})  # or Paxml splits it sample by sample, for nothing
