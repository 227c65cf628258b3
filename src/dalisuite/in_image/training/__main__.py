"""The job of a built-in trainer."""

import gc
import importlib
import sys
from contextlib import nullcontext
from typing import Any

from dalisuite.in_image.jobs import entry, stopping
from dalisuite.in_image.jobs.job import Job


def _train(job: Job) -> dict[str, Any]:
    sys.path += filter(None, (job.settings.env or {}).get("PYTHONPATH", "").split(":"))
    # Imports make many objects that live on, and each collection would visit them all.
    gc.disable()
    framework = importlib.import_module(
        f"dalisuite.in_image.training.{job.settings.framework}.train"
    )
    gc.freeze()
    gc.enable()
    stopping.listen()
    from dalisuite.loading.seeding import seeded  # it imports JAX, which waits for the devices

    with seeded(job.seed) if job.named_files else nullcontext():
        return framework.train(job)


entry.main(_train)
