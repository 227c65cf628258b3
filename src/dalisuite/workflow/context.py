"""What the Snakefile knows once it has read the config. Every input function takes it first."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from dalisuite.plan.config import resolve
from dalisuite.plan.config_files import Config, merged, read_config
from dalisuite.plan.origin import COPY_OF, Origin, movable
from dalisuite.plan.own_files import folders_of
from dalisuite.plan.place import here
from dalisuite.plan.planner import Planner
from dalisuite.results.gates import Verdict, judge
from dalisuite.runtime import apptainer, machine, slurm
from dalisuite.runtime.cache import layers_dir
from dalisuite.runtime.images import Image, choose_image
from dalisuite.runtime.ownership import own_working_folder
from dalisuite.runtime.resolver import lock_stacks
from dalisuite.workflow import internals

RESULTS = Path("results")


@dataclass(frozen=True)
class Context:
    workflow: Any
    origin: Origin
    planner: Planner
    results: Path = RESULTS
    """Where its runs go. Each stack of a trial has a context, and a folder, of its own."""
    trials: dict[str, Context] = field(default_factory=dict, init=False)
    _verdicts: dict[tuple[str, int], Verdict] = field(default_factory=dict, init=False)

    @property
    def config(self) -> Config:
        return self.planner.config

    @cached_property
    def images(self) -> dict[str, Image]:
        return {**self.planner.images, "peers": choose_image("peers", "cpu", None)}

    @property
    def plans(self) -> bool:
        """False in a cluster job, which reads the Snakefile again only to run one rule."""
        return internals.is_main_process(self.workflow)

    def experiment(self, wildcards: Any) -> Config:
        return self.config["experiments"][wildcards.experiment]

    def verdict(self, name: str, seed: int) -> Verdict:
        """On the run as it stood before any job started."""
        if (name, seed) not in self._verdicts:
            self._verdicts[name, seed] = judge(self.results, self.planner.run(name, seed))
        return self._verdicts[name, seed]


def read_context(workflow: Any, user_config: Mapping[str, Any]) -> Context:
    config = json.loads(json.dumps(merged([user_config]), default=str))
    given, overrides = internals.command_line_config(workflow)
    if given and COPY_OF not in config:  # Snakemake's own reading turns the word 010 into 8
        config = merged([*map(read_config, given), overrides])
    files = movable(config.pop(COPY_OF, given))
    os.environ["DALISUITE_CLUSTER_JOB"] = "0" if internals.is_main_process(workflow) else "1"
    gpus, capabilities = machine.planned(internals.is_main_process(workflow))
    resolved = resolve(config)
    origin = Origin(config, files, merged([overrides]), gpus, capabilities, vars(here()))
    if internals.is_main_process(workflow) and not internals.is_dry_run(workflow):
        lock_stacks(Planner(resolved, gpus).images.values())  # their locks name the runs
    return Context(workflow, origin, origin.planner(resolved))


def prepare(context: Context) -> None:
    """Everything that reading the Snakefile changes: locks, variables and Snakemake's flags."""
    if not context.plans:
        slurm.give_notice_of_the_end()
    elif internals.is_main_snakefile(context.workflow):
        own_working_folder()
    os.environ["HOST_PYTHON"] = sys.executable  # as a param, a moved Python would redo all
    experiments = context.config["experiments"].values()
    folders = sorted({folder for each in experiments for folder in folders_of(each)})
    if any(image.has_layer for image in context.images.values()) or layers_dir().is_dir():
        folders.append(layers_dir())  # an image's job makes it before any container starts
    deployment, use_gpu = internals.deployment(context.workflow), context.planner.wants_gpu
    deployment.apptainer_args = apptainer.configure(
        deployment.apptainer_args or "", use_gpu, folders
    )
