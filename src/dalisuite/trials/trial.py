"""Bring the runs of some stacks up to date."""

import json
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dalisuite.formats import runs
from dalisuite.formats.plans import write_plan
from dalisuite.plan.planner import Planner
from dalisuite.results import tables
from dalisuite.results.gates import Verdict, judge
from dalisuite.results.reasons import Doubt
from dalisuite.runtime.cache import layers_dir
from dalisuite.runtime.images import Image
from dalisuite.runtime.outcomes import StackOutcome
from dalisuite.runtime.requirements import changes, hashes_in, locked_versions
from dalisuite.trials.stacks import Stack, planner_of, write_stack


@dataclass(frozen=True)
class Trial:
    """Its functions run in the working folder."""

    locked: Planner
    arguments: Sequence[str]
    """The user's, for Snakemake."""
    started_in: Path
    _planners: dict[Path, Planner] = field(default_factory=dict, init=False)

    def planner(self, stack: Stack) -> Planner:
        if stack.folder not in self._planners:
            self._planners[stack.folder] = planner_of(stack, self.locked)
        return self._planners[stack.folder]

    def image(self, stack: Stack, experiment: str) -> Image:
        framework = self.locked.config["experiments"][experiment]["framework"]
        return self.planner(stack).images[framework]

    def experiments(self, stack: Stack) -> list[str]:
        """Those that the stack concerns."""
        config, concerned = self.locked.config, {*stack.packages, *stack.refusals, *stack.images}
        is_for_all = bool(stack.env) or not stack.requirements
        return [
            name
            for name in config["select"]
            if config["experiments"][name]["framework"] in concerned or is_for_all
        ]

    def changes(self, baseline: Stack, stack: Stack) -> dict[str, dict[str, str]]:
        """By image, every package that differs."""
        found = {}
        for name in sorted({*stack.packages, *stack.images} - stack.refusals.keys()):
            old, new = (self.planner(each).images[name] for each in (baseline, stack))
            before, after, versions = old.entries, new.entries, locked_versions(new.lock_in_use)
            rebuilt = [n for n in after if _are_other_files(before.get(n, ""), after[n])]
            found[name] = {n: f"{versions[n]} -> another build of it" for n in rebuilt}
            # The list of a user's image also has what ours get from conda, such as pip.
            conda = {} if old.source else locked_versions(old.ingredients["conda"])
            held = {n: v for n, v in conda.items() if new.source and n in versions}
            found[name] |= changes(held | locked_versions(old.lock_in_use), versions)
        return found

    def is_same(self, baseline: Stack, stack: Stack, experiment: str) -> bool:
        """Then its runs are the baseline's."""
        return self.planner(stack).hashes(experiment) == self.planner(baseline).hashes(experiment)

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
        planner = self.planner(stack)
        wanted = [(name, seed) for name, seed in planner.selected if name in experiments]
        return [judge(stack.folder, planner.run(*run)) for run in wanted]


def _are_other_files(old_entry: str, new_entry: str) -> bool:
    old, new = set(hashes_in(old_entry)), set(hashes_in(new_entry))
    return bool(old and new) and old.isdisjoint(new)


def train(trial: Trial, work: Sequence[tuple[Stack, Sequence[str]]]) -> None:
    """Run each stack's experiments, all in one workflow. What fails is left for the verdict."""
    targets = []
    for stack, experiments in work:
        write_stack(stack)
        for verdict in trial.verdicts(stack, experiments):
            image = trial.image(stack, verdict.run.experiment)
            Path(image.fault).unlink(missing_ok=True)
            record = stack.folder / verdict.run.folder / runs.RECORD
            if has_moved := any(warning.kind is Doubt.MACHINE for warning in verdict.warnings):
                record.with_name(runs.AGAIN).touch()  # or a stack is blamed for another machine
                record.unlink()
            if has_moved or not verdict.passed:
                targets.append(str(record))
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
