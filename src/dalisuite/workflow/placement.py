"""The threads, memory, processes and GPUs that a training job asks for."""

import json
import math
from typing import Any

from dalisuite.environments import machine
from dalisuite.environments.images import misfit
from dalisuite.errors import InputError
from dalisuite.workflow import internals
from dalisuite.workflow.context import Context


def processes(context: Context, wildcards: Any) -> int:
    return context.experiment(wildcards).processes


def image(context: Context, wildcards: Any) -> str:
    return context.planner.image(wildcards.experiment).link


def gpus(context: Context, wildcards: Any) -> int:
    on_gpu = context.planner.backend(wildcards.experiment) == "gpu"
    return context.experiment(wildcards).devices if on_gpu else 0


def gpus_per_process(context: Context, wildcards: Any) -> int:
    return gpus(context, wildcards) // processes(context, wildcards)


def memory_mb(context: Context, wildcards: Any) -> int:
    return 4000 * max(processes(context, wildcards), gpus(context, wildcards) + 1)


def minutes(context: Context, wildcards: Any) -> int:
    """What Slurm is asked for."""
    return math.ceil((context.experiment(wildcards).time_limit or 4 * 3600) / 60)


def threads(context: Context, wildcards: Any) -> int:
    """Slurm counts them for each process, and Snakemake for the job."""
    count = processes(context, wildcards)
    default = machine.THREADS_PER_GPU * gpus_per_process(context, wildcards) or max(1, 2 // count)
    each = context.experiment(wildcards).threads or default
    return each if internals.on_cluster(context.workflow) else each * count


def sbatch_options(context: Context, wildcards: Any) -> str | None:
    """Given only totals, Slurm may put a node's GPUs and the tasks that need them apart."""
    model = internals.default_resource(context.workflow, "gpu_model", wildcards)
    options = [internals.default_resource(context.workflow, "slurm_extra", wildcards)]
    if each := gpus_per_process(context, wildcards):
        options.append(f"--gpus-per-task={f'{model}:' if model else ''}{each}")
    return " ".join(filter(None, options)) or None


def refusal(context: Context, wildcards: Any) -> list[str]:
    """A further argument for a job that finds itself on a node whose GPUs its image cannot use."""
    if context.plans or not gpus(context, wildcards):
        return []
    why = misfit(context.planner.image(wildcards.experiment), machine.capabilities())
    return [json.dumps({"refusal": why})] if why else []


def why_on_cpu(context: Context, name: str) -> str | None:
    """For an experiment that `device: auto` keeps off the GPUs."""
    planner = context.planner
    if context.config.device != "auto" or planner.backend(name) == "gpu":
        return None
    if internals.on_cluster(context.workflow):
        return (
            f"{name} runs on the CPU, since `device: auto` goes by the GPUs of this machine; "
            "set `device: gpu` to ask the cluster for its GPUs."
        )
    return f"{name}: {planner.obstacle(name)}. It runs on the CPU." if planner.wants_gpu else None


def require_devices(context: Context, name: str) -> None:
    """Refuse a job that cannot get its GPUs, and let Snakemake share out those of this machine."""
    planner = context.planner
    if planner.backend(name) != "gpu":
        return
    if planner.image(name).flavour == "cpu":
        raise InputError("`device: gpu` needs CUDA in the image; set `images.flavour` to auto")
    if not internals.schedules_here(context.workflow):
        return
    if why := planner.obstacle(name):
        raise InputError(
            f"the config says `device: gpu`, but for {name}, {why}. "
            "With `device: auto` it runs on the CPU"
        )
    internals.offer_resource(context.workflow, "gpu", planner.gpus)
