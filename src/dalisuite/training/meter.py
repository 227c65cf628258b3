"""Where a run's time goes."""

from __future__ import annotations

import os
import resource
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax

from dalisuite.training.job import Job

_COMPILE_EVENTS = ("/jaxpr_to_mlir_module_duration", "/backend_compile_duration")
_PROGRESS_SECONDS = 5


class Meter:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._in_flight: deque[jax.Array] = deque()
        self._first_step: int | None = None
        self._unpaused_since: float | None = None
        self._compile_s = self._train_s = self._wait_s = self._last_progress = 0.0
        self._images = 0
        self._load_before = _load()
        jax.monitoring.register_event_duration_secs_listener(self._on_event)

    @contextmanager
    def step(self, step: int) -> Iterator[None]:
        """Time one training step. The first one compiles, so it does not count."""
        # A loop may wait for the devices between two steps, as Paxml's does on several.
        job, start = self._job, self._unpaused_since or time.perf_counter()
        yield
        if self._first_step is None:
            self._first_step = step
        pauses = step == self._first_step or any(
            job.is_due(step, interval) for interval in (job.log_interval, job.eval_interval)
        )
        while len(self._in_flight) > (0 if pauses else 2):
            self._in_flight.popleft().block_until_ready()
        end = time.perf_counter()
        self._unpaused_since = None if pauses else end
        if step != self._first_step:
            self._train_s += end - start
            position, batch = (step - 1) % job.steps_per_epoch, job.settings.batch_size
            self._images += min(batch, job.manifest.samples - position * batch)
        if start - self._last_progress > _PROGRESS_SECONDS and jax.process_index() == 0:
            self._last_progress = start
            print(f"{job.experiment} seed {job.seed}: step {step} of {job.steps}", flush=True)

    @contextmanager
    def drawing(self) -> Iterator[None]:
        """Time a draw. It counts as waiting if the devices had run out of work by its end."""
        start = time.perf_counter()
        yield
        idle = not self._in_flight or self._in_flight[-1].is_ready()
        if idle and self._first_step is not None:
            self._wait_s += time.perf_counter() - start

    def dispatched(self, result: jax.Array) -> None:
        self._in_flight.append(result)

    def summary(self) -> dict[str, Any]:
        wall_s = _seconds_since_process_start()
        timed = self._train_s > 0
        others, available = (
            now - then for now, then in zip(_load(), self._load_before, strict=True)
        )
        return {
            "resumed_from": (self._first_step or 1) - 1,
            "machine": {
                "processor": _processor(),
                "cores": len(os.sched_getaffinity(0)),
                "accelerator": jax.devices()[0].device_kind,
                "others_share": round(max(0.0, others / max(available, 1e-9)), 2),
            },
            "timing": {
                "started_at": time.time() - wall_s,
                "wall_s": wall_s,
                "compile_s": self._compile_s,
                "train_s": self._train_s,
                "images_per_s": self._images / self._train_s if timed else None,
                "input_wait_share": self._wait_s / self._train_s if timed else None,
                "peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
            },
        }

    def _on_event(self, event: str, seconds: float, **_: Any) -> None:
        if event.endswith(_COMPILE_EVENTS):
            self._compile_s += seconds


def _seconds_since_process_start() -> float:
    start_ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
    return time.clock_gettime(time.CLOCK_BOOTTIME) - start_ticks / os.sysconf("SC_CLK_TCK")


def _load() -> tuple[float, float]:
    """Seconds that other processes have spent on our cores, and seconds that those have run."""
    names = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    ticks = [[int(value) for value in row[1:9]] for row in rows if row and row[0] in names]
    total = sum(map(sum, ticks)) / os.sysconf("SC_CLK_TCK")
    idle = sum(row[3] + row[4] for row in ticks) / os.sysconf("SC_CLK_TCK")
    return total - idle - time.process_time(), total


def _processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.split(":")[1].strip() for line in lines if "model name" in line), "unknown")
