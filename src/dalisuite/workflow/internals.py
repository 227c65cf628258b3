"""What the rules ask of a running workflow, which Snakemake offers no public way to."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from snakemake.logging import logger
from snakemake.settings.types import DeploymentMethod


@dataclass(frozen=True)
class PlannedJob:
    output: str
    log: Path
    container: str | None
    is_forced_by_user: bool


def redo(workflow: Any, output: str, why: str | None) -> None:
    """If there is a reason, give it and redo `output`. Snakemake itself would go by file times."""
    if why and os.path.lexists(output) and output not in workflow.dag.forcefiles:
        logger.info(f"Redoing {output}: {why}", extra={"is_news": output.endswith("run.json")})
        workflow.dag.forcefiles.add(output)


def jobs_to_run(workflow: Any) -> list[PlannedJob]:
    return [_planned(workflow, job) for job in workflow.dag.needrun_jobs() if job.output]


def failed_jobs(workflow: Any) -> list[PlannedJob]:
    return [_planned(workflow, job) for job in workflow.scheduler.failed if not job.is_group()]


def _planned(workflow: Any, job: Any) -> PlannedJob:
    asked = workflow.dag_settings
    named = {*asked.forcerun, *(asked.targets if asked.forcetargets else ())}
    output = str(next(iter(job.output), ""))
    forced = job.rule in workflow.dag.forcerules or output in map(os.path.relpath, named)
    return PlannedJob(output, Path(next(iter(job.log), os.devnull)), job.container_img_url, forced)


def command_line_config(workflow: Any) -> tuple[list[Path], Mapping[str, Any]]:
    """The files and the overrides. A module gets its config from its parent instead."""
    given = workflow.config_settings
    return (given.configfiles, dict(given.config)) if is_main_snakefile(workflow) else ([], {})


def expect_plain_params(workflow: Any) -> None:
    """Snakemake would import pandas, to see whether a param of ours is a data frame."""
    if is_main_snakefile(workflow):
        workflow.persistence._serialize_param_pandas = workflow.persistence._serialize_param_builtin


def offer_resource(workflow: Any, name: str, count: int) -> None:
    if name not in workflow.global_resources:
        workflow.register_resource(name, count)


def uses_containers(workflow: Any) -> bool:
    return DeploymentMethod.APPTAINER in workflow.deployment_settings.deployment_method


def is_trial(workflow: Any) -> bool:
    """Whether the targets are runs of `try` or `bisect`."""
    targets = workflow.dag_settings.targets
    return any(str(target).startswith("results/trials/") for target in targets)


def is_main_snakefile(workflow: Any) -> bool:
    return workflow.modifier.is_main_snakefile()


def on_cluster(workflow: Any) -> bool:
    # A dry run swaps the executor, and this setting is all that the real one leaves behind.
    would_submit = workflow.dryrun and workflow.execution_settings.use_threads
    return bool(workflow.non_local_exec or would_submit) or not workflow.is_main_process


def schedules_here(workflow: Any) -> bool:
    """Whether jobs run on this machine, or would. `--dag` and `--report` have no executor."""
    return workflow.executor_plugin is not None and not on_cluster(workflow)


def default_resource(workflow: Any, name: str, wildcards: Any) -> Any:
    """What `--default-resources` says. A rule that sets the same resource hides it."""
    given = (workflow.resource_settings.default_resources or {}).get(name)
    job = {"input": None, "attempt": 1, "threads": 1, "rulename": "", "async_run": None}
    return None if given is None else given.evaluate(wildcards, **job).value
