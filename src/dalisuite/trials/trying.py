"""`try`: lock each stack of a grid, train it beside the locked one, and report."""

import json
import sys

from dalisuite.common.text import printable
from dalisuite.reports import writers
from dalisuite.reports.plots import beside_the_first
from dalisuite.reports.verdict import Verdict
from dalisuite.trials import locking, presenting
from dalisuite.trials.assessing import Assessment, judge_stacks
from dalisuite.trials.axes import Axes, grid
from dalisuite.trials.stacks import Stack
from dalisuite.trials.trial import Trial, train


def try_grid(trial: Trial, axes: Axes) -> Verdict:
    locked, others = Stack(), []
    for output in (presenting.TABLE, presenting.PAGE):
        output.unlink(missing_ok=True)
    for choices in grid(axes):
        print(f"Locking {printable(' '.join(map(str, choices)))}", file=sys.stderr)
        others.append(locking.lock(choices, trial.locked))
    selected = trial.experiments(locked)
    names = [name for name in selected if any(name in trial.experiments(s) for s in others)]
    work = [(locked, names)]
    for stack in others:
        work.append((stack, [name for name in names if not trial.is_same(locked, stack, name)]))
    train(trial, work)
    stacks = [locked, *others]
    rows = judge_stacks(trial, locked, stacks, names)
    tried = [_tried(trial, stack, row) for stack, row in zip(stacks, rows, strict=True)]
    curves = {}
    for name in names:
        trained = [stack for stack, experiments in work if name in experiments]
        runs = {s.name: [each.evidence for each in trial.judged(s, [name])] for s in trained}
        curves[name] = [*beside_the_first(runs, "train"), *beside_the_first(runs, "test")]
    presenting.write_outputs(tried, axes, curves)
    for table in presenting.grids(tried, axes):
        print(f"\n{writers.aligned(list(table[0]), table)}")
    if left := [name for name in selected if name not in names]:
        print(f"Not run, since these stacks leave their image as it is: {', '.join(left)}")
    return presenting.verdict_on(tried)


def _tried(trial: Trial, stack: Stack, assessments: list[Assessment]) -> presenting.Tried:
    changes = trial.changes(Stack(), stack)
    images = [trial.planner(stack).images[name] for name in stack.packages]
    # No config can put packages over an image of the user's own.
    if any(image.source for image in images) or not all(each.passed for each in assessments):
        return presenting.Tried(stack, assessments, changes)
    pins = {image.name: locking.pins(image) for image in images if changes[image.name]}
    keys = {"images": stack.images | ({"packages": pins} if pins else {}), "env": stack.env}
    lines = [f"{key}: {json.dumps(keys[key], ensure_ascii=False)}" for key in keys if keys[key]]
    return presenting.Tried(stack, assessments, changes, lines)
