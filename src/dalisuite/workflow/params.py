"""What the rules pass to their commands."""

import json
import re
from contextlib import suppress
from typing import Any

from dalisuite.environments import machine
from dalisuite.environments.code import code_folder, kind_of
from dalisuite.errors import InputError
from dalisuite.workflow import inputs
from dalisuite.workflow.context import Context


def image_request(context: Context, wildcards: Any) -> str:
    images = (i for each in (context, *context.trials.values()) for i in each.images.values())
    return next(image for image in images if image.label == wildcards.image).to_json()


def download_arguments(context: Context, wildcards: Any) -> list[str]:
    datasets = context.config.datasets.values()
    folders = [
        each.folder for each in datasets if each.builtin == wildcards.builtin and each.folder
    ]
    return [wildcards.builtin, *folders[:1]]


def pack_threads(context: Context, wildcards: Any) -> int:
    is_builtin = inputs.dataset(context, wildcards.dataset).builtin
    return 1 if is_builtin else min(machine.cores(), 16)


def weights_name(context: Context, wildcards: Any) -> str:
    for name in context.config.experiments:
        with suppress(InputError):  # of an experiment that is not run
            if (source := context.planner.weights(name)) and source.label == wildcards.weights:
                return source.name
    raise InputError(f"no experiment's `pretrained` gives resources/weights/{wildcards.weights}")


def experiments_like(context: Context, framework: str, several_processes: bool = False) -> str:
    """A pattern for the wildcard `experiment`."""
    names = [
        re.escape(name)
        for name, experiment in context.config.experiments.items()
        if experiment.framework == framework and (experiment.processes > 1) == several_processes
    ]
    return "|".join(names) or "(?!)"


def training_command(context: Context, wildcards: Any) -> list[str]:
    experiment = context.experiment(wildcards)
    job = context.planner.job(wildcards.experiment, int(wildcards.seed), str(context.results))
    entry = f"dalisuite.in_image.{'programs' if experiment.is_program else 'training'}"
    python = context.images[experiment.framework].python
    fields = json.dumps(job | {"checkpoint_every": experiment.checkpoint_every}, sort_keys=True)
    return [*python, code_folder(kind_of(experiment)), "-m", entry, fields]


def benchmark_settings(context: Context, wildcards: Any) -> str:
    images = {name: image.link for name, image in context.images.items()}
    python = [*context.images["flax"].python, code_folder("flax")]
    return json.dumps({**context.config.bench.model_dump(), "images": images, "python": python})
