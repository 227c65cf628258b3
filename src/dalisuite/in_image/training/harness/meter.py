"""Where a run's time goes."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax

from dalisuite.in_image.jobs import machine
from dalisuite.in_image.jobs.job import Job

_COMPILE_EVENTS = ("/jaxpr_to_mlir_module_duration", "/backend_compile_duration")


class Meter:
    """A step lasts from its draw to its dispatch. The first one compiles, so it does not count."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._in_flight: deque[jax.Array] = deque()
        self._first_step: int | None = None
        self._unpaused_since: float | None = None
        self._compile_s = self._train_s = self._wait_s = self._next_progress = 0.0
        self._images = 0
        self._load_before = machine.load()
        jax.monitoring.register_event_duration_secs_listener(self._on_event)

    @contextmanager
    def drawing(self) -> Iterator[None]:
        """Time a draw. It counts as waiting if the devices had run out of work by its end."""
        start = time.perf_counter()
        # A loop may wait for the devices between two steps, as Paxml's does on several.
        self._unpaused_since = self._unpaused_since or start
        yield
        idle = not self._in_flight or self._in_flight[-1].is_ready()
        if idle and self._first_step is not None:
            self._wait_s += time.perf_counter() - start

    def dispatched(self, step: int, result: jax.Array) -> None:
        job, start = self._job, self._unpaused_since
        self._first_step = self._first_step or step
        intervals = (job.log_interval, job.eval_interval, job.checkpoint_interval)
        pauses = step == self._first_step or any(job.is_due(step, each) for each in intervals)
        self._in_flight.append(result)
        while len(self._in_flight) > (0 if pauses else 2):
            self._in_flight.popleft().block_until_ready()
        end = time.perf_counter()
        self._unpaused_since = None if pauses else end
        if start and step != self._first_step:
            self._train_s += end - start
            position, batch = (step - 1) % job.steps_per_epoch, job.settings.batch_size
            self._images += min(batch, job.manifest.samples - position * batch)
        if (end > self._next_progress or step == job.steps) and jax.process_index() == 0:
            self._next_progress = end + (0.5 if job.on_terminal else 5)
            print(f"{job.name}: step {step} of {job.steps}", flush=True)

    def summary(self) -> dict[str, Any]:
        timed = self._train_s > 0
        accelerator = jax.devices()[0].device_kind
        return {
            "resumed_from": (self._first_step or 1) - 1,
            "machine": {**machine.machine(self._load_before), "accelerator": accelerator},
            "timing": {
                **machine.process(),
                "compile_s": self._compile_s,
                "train_s": self._train_s,
                "images_per_s": self._images / self._train_s if timed else None,
                "input_wait_share": self._wait_s / self._train_s if timed else None,
            },
        }

    def _on_event(self, event: str, seconds: float, **_: Any) -> None:
        if event.endswith(_COMPILE_EVENTS):
            self._compile_s += seconds
