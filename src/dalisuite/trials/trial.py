"""Bring the runs of some stacks up to date."""

import json
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dalisuite.formats.plans import write_plan
from dalisuite.plan.planner import Planner
from dalisuite.results import tables
from dalisuite.results.gates import Verdict, judge
from dalisuite.runtime.cache import layers_dir
from dalisuite.runtime.images import Image
from dalisuite.runtime.outcomes import StackOutcome
from dalisuite.runtime.requirements import changes
from dalisuite.trials.stacks import Stack, planner_of, write_stack


@dataclass(frozen=True)
class Trial:
    """Its functions run in the working folder."""

    locked: Planner
    arguments: Sequence[str]
    """The user's, for Snakemake."""
    started_in: Path

    def image(self, stack: Stack, experiment: str) -> Image:
        framework = self.locked.config["experiments"][experiment]["framework"]
        return planner_of(stack, self.locked).images[framework]

    def experiments(self, stack: Stack) -> list[str]:
        """Those that the stack concerns."""
        config, concerned = self.locked.config, {*stack.packages, *stack.refusals}
        return [
            name
            for name in config["select"]
            if config["experiments"][name]["framework"] in concerned or not stack.requirements
        ]

    def changes(self, baseline: Stack, stack: Stack) -> dict[str, dict[str, str]]:
        """By image, every package that differs."""
        old, new = (planner_of(each, self.locked).images for each in (baseline, stack))
        return {name: changes(old[name].versions, new[name].versions) for name in stack.packages}

    def fault(self, stack: Stack, experiment: str) -> tuple[StackOutcome, str] | None:
        """The outcome and its reason, if there is no image to run in."""
        image = self.image(stack, experiment)
        if image.name in stack.refusals:
            return StackOutcome.UNINSTALLABLE, stack.refusals[image.name]
        if not Path(image.fault).exists():
            return None
        fault = json.loads(Path(image.fault).read_bytes())
        return StackOutcome(fault["outcome"]), fault["reason"]

    def verdicts(self, stack: Stack, experiments: Sequence[str]) -> list[Verdict]:
        planner = planner_of(stack, self.locked)
        wanted = [(name, seed) for name, seed in planner.selected if name in experiments]
        return [judge(stack.folder, planner.run(*run)) for run in wanted]


def train(trial: Trial, work: Sequence[tuple[Stack, Sequence[str]]]) -> None:
    """Run each stack's experiments, all in one workflow. What fails is left for the verdict."""
    targets = []
    for stack, experiments in work:
        write_stack(stack)
        for verdict in trial.verdicts(stack, experiments):
            image = trial.image(stack, verdict.run.experiment)
            Path(image.fault).unlink(missing_ok=True)
            if not verdict.passed:
                targets.append(f"{stack.folder}/{verdict.run.folder}/run.json")
    if targets:
        layers_dir().mkdir(parents=True, exist_ok=True)
        _snakemake([*targets, "--keep-going", *trial.arguments], trial.started_in)
    for stack, experiments in work:  # so that `check` and `compare` take the stack's folder
        if verdicts := trial.verdicts(stack, experiments):
            write_plan(stack.folder, [verdict.run for verdict in verdicts])
            for table in tables.TABLES:
                tables.write_table(stack.folder, table, verdicts)


def _snakemake(arguments: list[str], folder: Path) -> None:
    """In a child, since Snakemake would swallow an interrupt, and stopped runs look crashed."""
    command = [sys.executable, "-P", "-m", "dalisuite.trials", *arguments]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=sys.stderr) as child:
        try:
            code = child.wait()
        except KeyboardInterrupt:
            child.communicate()  # it stops its jobs once its input is closed
            code = -signal.SIGINT
    if code not in (0, 1):
        raise SystemExit(code if code > 0 else 128 - code)
