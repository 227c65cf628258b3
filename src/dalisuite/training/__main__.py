"""The job of a built-in trainer."""

import gc
import importlib
import sys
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
    return framework.train(job)


entry.main(_train)
