"""`try`: lock each stack of a grid, train it beside the locked one, and report."""

import sys
from collections.abc import Sequence

from dalisuite.common.text import printable
from dalisuite.trials import locking, report
from dalisuite.trials.axes import Axes, grid
from dalisuite.trials.cells import judge_stacks
from dalisuite.trials.chart import chart
from dalisuite.trials.stacks import Stack
from dalisuite.trials.trial import Trial, train


def try_grid(trial: Trial, axes: Axes) -> bool:
    """Whether every cell passed."""
    locked, others = Stack(), []
    for output in (report.TABLE, report.PAGE):
        output.unlink(missing_ok=True)
    for choices in grid(axes):
        print(f"Locking {printable(' '.join(map(str, choices)))}", file=sys.stderr)
        others.append(locking.lock(choices, trial.locked))
    selected = trial.experiments(locked)
    names = [name for name in selected if any(name in trial.experiments(s) for s in others)]
    work = [(locked, names), *((stack, _to_train(trial, stack, names)) for stack in others)]
    train(trial, work)
    stacks = [locked, *others]
    tried = [
        report.Tried(stack, cells, trial.changes(locked, stack), _pins(trial, stack))
        for stack, cells in zip(stacks, judge_stacks(trial, locked, stacks, names), strict=True)
    ]
    charts = {name: _chart(trial, [s for s, run in work if name in run], name) for name in names}
    report.write_outputs(tried, axes, {name: each for name, each in charts.items() if each})
    print(f"\n{report.terminal(tried, axes)}\n")
    if left := [name for name in selected if name not in names]:
        print(f"Not run, since these stacks leave their image as it is: {', '.join(left)}")
    return report.passed(tried)


def _to_train(trial: Trial, stack: Stack, experiments: Sequence[str]) -> list[str]:
    installable = [n for n in experiments if trial.image(stack, n).name not in stack.refusals]
    return [name for name in installable if not trial.is_same(Stack(), stack, name)]


def _pins(trial: Trial, stack: Stack) -> dict[str, list[str]] | None:
    images = [trial.planner(stack).images[name] for name in stack.packages]
    if any(image.source for image in images):
        return None
    return {image.name: locking.pins(image) for image in images}


def _chart(trial: Trial, stacks: Sequence[Stack], experiment: str) -> str | None:
    finished = {
        stack.name: [v.outcome for v in trial.verdicts(stack, [experiment]) if v.is_current]
        for stack in stacks
    }
    return chart({name: outcomes for name, outcomes in finished.items() if outcomes})
