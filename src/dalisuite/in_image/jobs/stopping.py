"""Stop at a checkpoint when the job is told that its time is nearly up."""

import os
import signal
import threading

from dalisuite.formats.runs import Cause, Crash
from dalisuite.in_image.jobs.job import Job

_terminated = threading.Event()


class Stopped(Crash):
    """Every process has stopped at the same step, and saved."""


def listen() -> None:
    """Call this after `jax.distributed.initialize`, which takes SIGTERM for itself."""
    signal.signal(signal.SIGTERM, lambda *_: _terminated.set())


def may_stop(job: Job, step: int) -> bool:
    """Only where the logs are written, so that a continued run logs the same means."""
    return step % job.log_interval == 0 and step < job.steps


def must_stop(job: Job, step: int) -> bool:
    """Whether any process has been told to. All of them ask, once after each step."""
    if not may_stop(job, step):
        return False
    is_told = _terminated.is_set() or os.path.exists(os.environ.get("DALISUITE_NOTICE", ""))
    if job.settings.processes == 1:
        return is_told
    from jax.experimental.multihost_utils import process_allgather

    return bool(process_allgather(int(is_told)).any())


def require_finished(job: Job, step: int) -> None:
    if step < job.steps:
        raise Stopped(
            f"stopped by a time limit or a signal, with a checkpoint at step {step} of "
            f"{job.steps}; run again to continue from there",
            Cause.ERROR if _terminated.is_set() else Cause.TIMEOUT,
        )
