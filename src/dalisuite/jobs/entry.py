"""The entry point of a job: choose devices, do the work, and write `run.json` last."""

import argparse
import faulthandler
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from dalisuite.errors import InputError, reported
from dalisuite.jobs import run_folder, stopping
from dalisuite.jobs.devices import select_devices
from dalisuite.jobs.job import Job


@reported()
def main(work: Callable[[Job], dict[str, Any]]) -> None:
    """`work` returns its part of `run.json`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", required=True, help="the job, as JSON")
    parser.add_argument("--checkpoint-every", type=int, default=500)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--coordinator", help="HOST:PORT of process 0, with several processes")
    parser.add_argument("--process", type=int, default=0)
    parser.add_argument("--refuse", metavar="REASON", help="fail, where there is work to do")
    arguments = parser.parse_args()
    if not {"APPTAINER_CONTAINER", "SINGULARITY_CONTAINER"} & os.environ.keys():
        raise InputError("training runs only inside its image; give snakemake --use-singularity")

    faulthandler.enable()  # a crash in compiled code then leaves a traceback in the log
    job = Job.parse(arguments.job, arguments.threads, arguments.checkpoint_every)
    job.require_unchanged()
    os.environ.update({name: job.filled(text) for name, text in job.given.get("env", {}).items()})
    leads, processes = arguments.process == 0, job.given["processes"]
    if job.backend == "cpu" and (processes > 1 or job.given["framework"] == "paxml"):
        # With a program from that cache, a resumed job hangs in Gloo, or Paxml's old JAX crashes.
        os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    identity = run_folder.identity(job)
    is_needed = run_folder.begin(job, identity) if leads else True
    try:
        if leads and is_needed and arguments.refuse:
            raise InputError(arguments.refuse)
        if is_needed or processes > 1:
            select_devices(job.backend, job.given["devices"] // processes)
        if processes > 1:
            is_needed = _join(job, arguments.coordinator, arguments.process, is_needed)
        if not is_needed:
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
        run_folder.finish(job, identity, outcome)


def _join(job: Job, coordinator: str, index: int, is_needed: bool) -> bool:
    """Connect the processes, and tell all of them whether the first found work to do."""
    import jax
    from jax.experimental.multihost_utils import broadcast_one_to_all

    if jax.__version_info__ < (0, 5):  # later versions choose Gloo themselves
        jax.config.update("jax_cpu_enable_gloo_collectives", True)
    processes = job.settings.processes
    jax.distributed.initialize(
        coordinator,
        processes,
        index,
        # Without this, JAX looks for Slurm's variables, and takes one GPU for each process.
        local_device_ids=list(range(job.settings.devices // processes)),
        coordinator_bind_address=coordinator,
    )
    if (found := jax.default_backend()) != job.backend:  # JAX falls back without an error
        raise InputError(
            f"JAX has only the {found} backend here; `dalisuite doctor --gpu` says why"
        )
    return bool(broadcast_one_to_all(is_needed))
