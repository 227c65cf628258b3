"""The input functions of a trial's rules: those of ordinary training, in a stack's context."""

import dataclasses
from collections.abc import Callable
from typing import Any

from dalisuite.trials.stacks import TRIALS, planner_of, read_stack
from dalisuite.workflow.context import Context

Function = Callable[[Context, Any], Any]


def on_stack(function: Function) -> Function:
    return lambda context, wildcards: function(_context(context, wildcards.stack), wildcards)


def _context(context: Context, stack: str) -> Context:
    if stack not in context.trials:
        planner = planner_of(read_stack(TRIALS / stack), context.planner)
        context.trials[stack] = dataclasses.replace(
            context, planner=planner, results=TRIALS / stack
        )
    return context.trials[stack]
