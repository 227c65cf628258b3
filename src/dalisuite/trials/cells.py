"""The outcome of one experiment on one stack, against its baseline."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

from dalisuite.formats.runs import Cause
from dalisuite.results.gates import Verdict
from dalisuite.results.reasons import Gate
from dalisuite.runtime.outcomes import StackOutcome
from dalisuite.trials import measures
from dalisuite.trials.divergence import Divergence, first_divergence
from dalisuite.trials.stacks import Stack
from dalisuite.trials.trial import Trial, train

_NO_STAND_IN = "dalisuite's CPU stand-in for GPU pipelines does not fit the DALI of {}; use a GPU"


@dataclass(frozen=True)
class Cell:
    stack: str
    experiment: str
    outcome: StackOutcome
    test_accuracy: float | None
    reason: str
    is_only_slower: bool = False
    never_ran: bool = False
    """Its job did not start, so it says nothing of the stack."""
    differs: bool = False
    """Its runs finished, and are slower than the baseline's or not the same."""
    baseline_varies: bool = False

    @property
    def passed(self) -> bool:
        return self.outcome in (StackOutcome.IDENTICAL, StackOutcome.EQUIVALENT)

    @property
    def is_undecided(self) -> bool:
        return self.outcome in (StackOutcome.UNINSTALLABLE, StackOutcome.UNTESTED)


def judge_stacks(
    trial: Trial, baseline: Stack, stacks: Sequence[Stack], experiments: Sequence[str]
) -> list[list[Cell]]:
    """Where a stack differs, the baseline is trained again before the stack gets the blame."""
    cells = [[_judge(trial, baseline, stack, name) for name in experiments] for stack in stacks]
    doubted = list(dict.fromkeys(c.experiment for row in cells for c in row if c.differs))
    again = repeat(trial, baseline, doubted)
    return [
        [
            _judge(trial, baseline, stack, c.experiment, again[c.experiment]) if c.differs else c
            for c in row
        ]
        for stack, row in zip(stacks, cells, strict=True)
    ]


def repeat(trial: Trial, baseline: Stack, experiments: Sequence[str]) -> dict[str, list[Verdict]]:
    second = dataclasses.replace(baseline, is_repeat=True)
    if experiments:
        train(trial, [(second, experiments)])
    return {name: trial.verdicts(second, [name]) for name in experiments}


def variation(first: Sequence[Verdict], second: Sequence[Verdict]) -> str | None:
    """How two trainings of one stack differ."""
    for a, b in zip(first, second, strict=True):
        if a.is_current and not b.is_current:
            return f"a second run of it did not finish: {b.reason}"
    began = _divergence(first, second)
    return f"two runs of it differ in {began.place}" if began else None


def _divergence(old: Sequence[Verdict], new: Sequence[Verdict]) -> Divergence | None:
    pairs = [(a, b) for a, b in zip(old, new, strict=True) if a.is_current and b.is_current]
    found = (first_divergence(a.outcome, b.outcome) for a, b in pairs)
    return min(filter(None, found), default=None)


def _judge(
    trial: Trial, baseline: Stack, stack: Stack, experiment: str, again: Sequence[Verdict] = ()
) -> Cell:
    if fault := trial.fault(stack, experiment):
        return Cell(stack.name, experiment, fault[0], None, fault[1])
    ran_as = baseline if trial.is_same(baseline, stack, experiment) else stack
    old, new = (trial.verdicts(each, [experiment]) for each in (baseline, ran_as))
    accuracy = measures.mean_accuracy([verdict.outcome for verdict in new if verdict.is_current])
    divergence = None if ran_as is baseline else _divergence(old, new)
    began = [str(divergence)] if divergence else []
    if varies := variation(old, again) if again else None:
        began = [f"the baseline does not repeat, so this stack may not be the cause ({varies})"]

    def cell(outcome: StackOutcome, *reasons: str, **marks: bool) -> Cell:
        differs = bool(divergence) or outcome is StackOutcome.REGRESSED
        marks |= {"differs": differs, "baseline_varies": bool(varies)}
        score = accuracy if math.isfinite(accuracy) else None
        return Cell(stack.name, experiment, outcome, score, "; ".join(reasons), **marks)

    if failed := next((verdict for verdict in new if not verdict.passed), None):
        first = failed.reasons[0]
        if first.cause is Cause.STAND_IN:
            return cell(StackOutcome.UNTESTED, _NO_STAND_IN.format("this stack"), first.text)
        outcome = StackOutcome.UNIMPORTABLE if first.cause is Cause.IMPORT else StackOutcome.FAILED
        never_ran = first.kind in (Gate.MISSING, Gate.STALE, Gate.DATA)
        return cell(
            outcome, f"{failed.reason} (seed {failed.run.seed})", *began, never_ran=never_ran
        )
    if ran_as is baseline:
        return cell(
            StackOutcome.IDENTICAL, "the baseline" if stack is baseline else "it changes nothing"
        )
    if lacking := next((verdict for verdict in old if not _is_usable(verdict)), None):
        if lacking.reasons[0].cause is Cause.STAND_IN:
            return cell(StackOutcome.UNTESTED, _NO_STAND_IN.format("the baseline"))
        why = f"{baseline.name} does not ({lacking.reasons[0].brief})"
        return cell(StackOutcome.FAILED, f"no baseline: it passes its gates, and {why}")
    before, after = ([verdict.outcome for verdict in side] for side in (old, new))
    second = [verdict.outcome for verdict in again] if all(map(_is_usable, again)) else []
    has_fallen, change = measures.accuracy_change(before, after, second)
    is_still_slower = not second or measures.slowdown(second, after)
    slower = measures.slowdown(before, after) if is_still_slower else []
    if has_fallen or slower:
        return cell(StackOutcome.REGRESSED, *change, *slower, *began, is_only_slower=not has_fallen)
    if divergence:
        return cell(StackOutcome.EQUIVALENT, *change, *began)
    seen = "it passes its gates, and nothing that was seen of it differs; its weights are not seen"
    return cell(
        StackOutcome.IDENTICAL, seen if new[0].run.is_program else "the same batches and weights"
    )


def _is_usable(verdict: Verdict) -> bool:
    """As a baseline. One that is under its floor will do."""
    has_score = not math.isnan(measures.mean_accuracy([verdict.outcome]))
    return verdict.passed or (has_score and not verdict.needs_job)
