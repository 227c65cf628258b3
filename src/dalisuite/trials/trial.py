"""Bring the runs of some stacks up to date."""

import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dalisuite.checks.judging import Judgement, judge
from dalisuite.config.planner import Planner
from dalisuite.environments.cache import layers_dir
from dalisuite.environments.images import Image
from dalisuite.environments.layers import failure_of
from dalisuite.environments.outcomes import BadStack, StackOutcome
from dalisuite.environments.requirements import changes, hashes_in, locked_versions
from dalisuite.formats import runs
from dalisuite.formats.plans import write_plan
from dalisuite.reports import tables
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
        return self.planner(stack).image(experiment)

    def experiments(self, stack: Stack) -> list[str]:
        """Those that the stack concerns."""
        config, concerned = self.locked.config, {*stack.packages, *stack.refusals, *stack.images}
        is_for_all = bool(stack.env) or not stack.requirements
        return [
            name
            for name in config.select
            if config.experiments[name].framework in concerned or is_for_all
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

    def refusal(self, stack: Stack, experiment: str) -> BadStack | None:
        """Why there is no image to run in. An index that is down is raised, and ends the trial."""
        image = self.image(stack, experiment)
        if image.name in stack.refusals:
            return BadStack(StackOutcome.UNINSTALLABLE, stack.refusals[image.name])
        return failure_of(image)

    def judged(self, stack: Stack, experiments: Sequence[str]) -> list[Judgement]:
        planner = self.planner(stack)
        wanted = [(name, seed) for name, seed in planner.selected if name in experiments]
        return [judge(stack.folder, planner.run(*run)) for run in wanted]


def _are_other_files(old_entry: str, new_entry: str) -> bool:
    old, new = set(hashes_in(old_entry)), set(hashes_in(new_entry))
    return bool(old and new) and old.isdisjoint(new)


def train(trial: Trial, work: Sequence[tuple[Stack, Sequence[str]]]) -> None:
    """Run each stack's experiments, all in one workflow. What fails is left for the verdict."""
    targets = []
    work = [
        (stack, [name for name in names if trial.image(stack, name).name not in stack.refusals])
        for stack, names in work
    ]
    for stack, experiments in work:
        write_stack(stack)
        for each in trial.judged(stack, experiments):
            Path(trial.image(stack, each.run.experiment).fault).unlink(missing_ok=True)
            record = each.evidence.folder / runs.RECORD
            has_moved = any(finding.kind == "machine" for finding in each.findings)
            if has_moved:  # or a stack is blamed for another machine
                record.with_name(runs.AGAIN).touch()
                record.unlink()
            if has_moved or not each.passed:
                targets.append(str(record))
    if targets:
        layers_dir().mkdir(parents=True, exist_ok=True)
        _snakemake([*targets, "--keep-going", *trial.arguments], trial.started_in)
    for stack, experiments in work:  # so that `check` and `compare` take the stack's folder
        if judged := trial.judged(stack, experiments):
            write_plan(stack.folder, [each.run for each in judged])
            tables.write_tables(stack.folder, judged)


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
