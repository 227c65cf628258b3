"""Where a plan is made: on which machine, and with which variables."""

import functools
import json
import os
import socket
import subprocess
from dataclasses import dataclass, field

from dalisuite.common.hardware import driver, processor
from dalisuite.runtime import machine
from dalisuite.runtime.variables import reaching_a_job

_PLANNED = "DALISUITE_PLANNED_PLACE"


@dataclass(frozen=True)
class Place:
    machine: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)


def here() -> Place:
    """A cluster job reads the Snakefile again on its node, and must arrive at the same plan."""
    if os.environ.get("DALISUITE_CLUSTER_JOB") == "1" and _PLANNED in os.environ:
        return Place(**json.loads(os.environ[_PLANNED]))
    place = Place(_machine(), reaching_a_job())
    os.environ[_PLANNED] = json.dumps(vars(place))
    return place


@functools.cache
def _machine() -> dict[str, str]:
    drivers = machine.query_gpus("driver_version") or [driver()]
    gpus = ", ".join(sorted(set(machine.query_gpus("name")))) or "none"
    return {
        "host": socket.gethostname(),
        "processor": processor(),
        "driver": drivers[0],
        "GPU": gpus,
    }


@functools.cache
def commit() -> str | None:
    """Of the working folder, if it is in a git repository."""
    command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    except FileNotFoundError:
        return None
