"""The job of a built-in trainer."""

import gc
import importlib
import sys
from contextlib import nullcontext
from typing import Any

from dalisuite.jobs import entry, stopping
from dalisuite.jobs.job import Job


def _train(job: Job) -> dict[str, Any]:
    sys.path += filter(None, job.given.get("env", {}).get("PYTHONPATH", "").split(":"))
    if job.named_files:
        job.reads.listen()
    # Imports make many objects that live on, and each collection would visit them all.
    gc.disable()
    framework = importlib.import_module(f"dalisuite.training.{job.settings.framework}.train")
    gc.freeze()
    gc.enable()
    stopping.listen()
    from dalisuite.loading.seeding import seeded  # it imports JAX, which waits for the devices

    with seeded(job.seed) if job.named_files else nullcontext():
        return framework.train(job)


entry.main(_train)
