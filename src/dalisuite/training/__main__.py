"""The entry point of a training job: choose devices, train, and write `run.json` last."""

from __future__ import annotations

import argparse
import gc
import importlib
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType

from dalisuite.errors import InputError, reported
from dalisuite.training import run_folder
from dalisuite.training.devices import select_devices
from dalisuite.training.job import Job


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", required=True, help="the job, as JSON")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--coordinator", help="HOST:PORT of process 0, with several processes")
    parser.add_argument("--process", type=int, default=0)
    arguments = parser.parse_args()
    if not {"APPTAINER_CONTAINER", "SINGULARITY_CONTAINER"} & os.environ.keys():
        raise InputError("training runs only inside its image; give snakemake --use-singularity")

    job = Job.parse(arguments.job, arguments.threads)
    settings, leads = job.settings, arguments.process == 0
    started_as = run_folder.identity(job)
    if leads:
        run_folder.wait_for_turn(job)
        run_folder.begin(job)
    try:
        local_devices = settings.devices // settings.processes
        select_devices(job.backend, local_devices, Path("resources/gpu-claims"))
        if settings.processes > 1:
            import jax

            jax.distributed.initialize(
                arguments.coordinator,
                settings.processes,
                arguments.process,
                coordinator_bind_address=arguments.coordinator,
                cluster_detection_method="deactivate",
            )
        outcome = _import_example(settings.framework).train(job)
    except Exception as error:
        run_folder.note_crash(job, error)
        if settings.processes > 1:  # an orderly exit would wait minutes for the other processes
            traceback.print_exc()
            sys.stderr.flush()
            os._exit(1)
        raise
    if leads:
        run_folder.finish(job, started_as, outcome)


def _import_example(framework: str) -> ModuleType:
    # Imports make many objects that live on, and each collection would visit them all.
    gc.disable()
    example = importlib.import_module(f"dalisuite.training.{framework}.train")
    gc.freeze()
    gc.enable()
    return example


if __name__ == "__main__":
    with reported():
        main()
