"""The entry point of a job: choose devices, do the work, and write `run.json` last."""

import faulthandler
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from dalisuite.errors import InputError, reported
from dalisuite.in_image.jobs import run_folder, stopping, supervisor
from dalisuite.in_image.jobs.devices import select_devices
from dalisuite.in_image.jobs.job import Job


@reported()
def main(work: Callable[[Job], dict[str, Any]]) -> None:
    """`work` returns its part of `run.json`. The arguments are JSON objects of a `Job`'s fields."""
    if not {"APPTAINER_CONTAINER", "SINGULARITY_CONTAINER"} & os.environ.keys():
        raise InputError("training runs only inside its image; give snakemake --use-singularity")

    faulthandler.enable()  # a crash in compiled code then leaves a traceback in the log
    job = Job.parse(*sys.argv[1:])
    job.require_unchanged()
    for name, text in (job.settings.env or {}).items():
        os.environ[name] = job.filled(text)
    leads, processes = job.process == 0, job.settings.processes
    if job.backend == "cpu" and (processes > 1 or job.settings.framework == "paxml"):
        # With a program from that cache, a resumed job hangs in Gloo, or Paxml's old JAX crashes.
        os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    is_needed = run_folder.begin(job) if leads else True
    if not is_needed and processes == 1:
        return
    supervisor.become_worker(job)
    try:
        if leads and is_needed and job.refusal:
            raise InputError(job.refusal)
        select_devices(job.backend, job.settings.devices // processes)
        if processes > 1 and not _join(job, is_needed):
            return
        outcome = work(job)
    except stopping.Stopped as stop:
        if not leads:
            return  # a failure here would kill the first process, which may still be writing
        run_folder.note_crash(job, stop)
        raise
    except Exception as error:
        run_folder.note_crash(job, error)
        if processes > 1:  # an orderly exit would wait minutes for the other processes
            traceback.print_exc()
            sys.stderr.flush()
            os._exit(1)
        raise
    if leads:
        run_folder.finish(job, outcome)


def _join(job: Job, is_needed: bool) -> bool:
    """Connect the processes, and tell all of them whether the first found work to do."""
    import jax
    from jax.experimental.multihost_utils import broadcast_one_to_all

    if jax.__version_info__ < (0, 5):  # later versions choose Gloo themselves
        jax.config.update("jax_cpu_enable_gloo_collectives", True)
    processes = job.settings.processes
    jax.distributed.initialize(
        job.coordinator,
        processes,
        job.process,
        # Without this, JAX looks for Slurm's variables, and takes one GPU for each process.
        local_device_ids=list(range(job.settings.devices // processes)),
        coordinator_bind_address=job.coordinator,
    )
    if (found := jax.default_backend()) != job.backend:  # JAX falls back without an error
        raise InputError(
            f"JAX has only the {found} backend here; `dalisuite doctor --gpu` says why"
        )
    return bool(broadcast_one_to_all(is_needed))
