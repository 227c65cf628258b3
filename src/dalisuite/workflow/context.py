"""What the Snakefile knows once it has read the config. Every input function takes it first."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from dalisuite.checks.judging import Judgement, judge
from dalisuite.config.files import merged, read_config
from dalisuite.config.origin import COPY_OF, Origin, movable
from dalisuite.config.own_files import folders_of
from dalisuite.config.place import planned
from dalisuite.config.planner import Planner
from dalisuite.config.resolving import Config, resolve
from dalisuite.environments import apptainer, slurm
from dalisuite.environments.cache import layers_dir
from dalisuite.environments.images import Image, choose_image
from dalisuite.environments.ownership import own_working_folder
from dalisuite.environments.resolver import lock_stacks
from dalisuite.formats.experiments import Experiment
from dalisuite.workflow import internals

RESULTS = Path("results")


@dataclass(frozen=True, eq=False)
class Context:
    workflow: Any
    origin: Origin
    planner: Planner
    results: Path = RESULTS
    """Where its runs go. Each stack of a trial has a context, and a folder, of its own."""
    trials: dict[str, Context] = field(default_factory=dict, init=False)

    @property
    def config(self) -> Config:
        return self.planner.config

    @cached_property
    def images(self) -> dict[str, Image]:
        return {**self.planner.images, "peers": choose_image("peers", "cpu", None)}

    @property
    def plans(self) -> bool:
        """False in a cluster job, which reads the Snakefile again only to run one rule."""
        return self.workflow.is_main_process

    def experiment(self, wildcards: Any) -> Experiment:
        return self.config.experiments[wildcards.experiment]

    @cache
    def judgement(self, name: str, seed: int) -> Judgement:
        """On the run as it stood before any job started."""
        return judge(self.results, self.planner.run(name, seed))

    @property
    def judged(self) -> list[Judgement]:
        return [self.judgement(*run) for run in self.planner.selected]


def read_context(workflow: Any, user_config: Mapping[str, Any]) -> Context:
    config = json.loads(json.dumps(merged([user_config]), default=str))
    given, overrides = internals.command_line_config(workflow)
    if given and COPY_OF not in config:  # Snakemake's own reading turns the word 010 into 8
        config = merged([*map(read_config, given), overrides])
    files = movable(config.pop(COPY_OF, given))
    os.environ["DALISUITE_CLUSTER_JOB"] = "0" if workflow.is_main_process else "1"
    resolved, origin = resolve(config), Origin(config, files, merged([overrides]), *planned())
    if workflow.is_main_process and not workflow.output_settings.dryrun:
        lock_stacks(origin.planner(resolved).images.values())  # their locks name the runs
    return Context(workflow, origin, origin.planner(resolved))


def prepare(context: Context) -> None:
    """Everything that reading the Snakefile changes: locks, variables and Snakemake's flags."""
    if not context.plans:
        slurm.give_notice_of_the_end()
    elif internals.is_main_snakefile(context.workflow):
        own_working_folder()
    # A job ends if the Snakemake above it is killed. On a cluster, it is Slurm's to end.
    os.environ["APPTAINERENV_DALISUITE_STARTER"] = str(os.getpid() if context.plans else 0)
    os.environ["HOST_PYTHON"] = sys.executable  # as a param, a moved Python would redo all
    experiments = context.config.experiments.values()
    folders = sorted({folder for each in experiments for folder in folders_of(each)})
    if any(image.has_layer for image in context.images.values()) or layers_dir().is_dir():
        folders.append(layers_dir())  # an image's job makes it before any container starts
    deployment, use_gpu = context.workflow.deployment_settings, context.planner.wants_gpu
    deployment.apptainer_args = apptainer.configure(
        deployment.apptainer_args or "", use_gpu, folders
    )
