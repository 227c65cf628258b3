"""Where a plan is made: on which machine, and with which variables."""

import functools
import json
import os
import shutil
import socket
from dataclasses import dataclass, field

from dalisuite.common.hardware import driver, processor
from dalisuite.environments import machine
from dalisuite.environments.slurm import is_cluster_job
from dalisuite.environments.variables import reaching_a_job

_PLANNED = "DALISUITE_PLANNED_PLACE"


@dataclass(frozen=True)
class Place:
    machine: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)


def here() -> Place:
    return Place(this_machine(), reaching_a_job())


def planned() -> tuple[int, list[str], Place]:
    """How many GPUs the plan is for, their capabilities, and its place.

    A cluster job reads the Snakefile again on its node, and must arrive at the same plan.
    """
    if not (is_cluster_job() and _PLANNED in os.environ):
        facts = [len(machine.visible_gpus()), machine.capabilities(), vars(here())]
        os.environ[_PLANNED] = json.dumps(facts)
    gpus, capabilities, place = json.loads(os.environ[_PLANNED])
    return gpus, capabilities, Place(**place)


@functools.cache
def this_machine() -> dict[str, str]:
    """In a cluster job, its node. The key `slurm` marks that, and a machine that can submit."""
    is_node = is_cluster_job()
    role = {"slurm": "node" if is_node else "login"} if is_node or shutil.which("sbatch") else {}
    drivers = machine.query_gpus("driver_version") or [driver()]
    gpus = ", ".join(sorted(set(machine.query_gpus("name")))) or "none"
    return {
        "host": socket.gethostname(),
        **processor(),
        "driver": drivers[0],
        "GPU": gpus,
        **role,
    }


@functools.cache
def commit() -> str | None:
    """Of the working folder, if it is in a git repository."""
    command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
    try:
        return machine.capture(command).stdout.strip() or None
    except FileNotFoundError:
        return None
