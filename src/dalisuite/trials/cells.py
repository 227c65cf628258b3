"""The outcome of one experiment on one stack, against its baseline."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from dalisuite.formats.runs import Cause
from dalisuite.results import noise
from dalisuite.results.outcome import Outcome
from dalisuite.results.pairs import margin_of
from dalisuite.results.reasons import Gate
from dalisuite.runtime.outcomes import StackOutcome
from dalisuite.trials.divergence import first_divergence
from dalisuite.trials.stacks import Stack
from dalisuite.trials.trial import Trial

_LEAST_SECONDS = 1.0  # a shorter delay can be one stall of the machine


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

    @property
    def passed(self) -> bool:
        return self.outcome in (StackOutcome.IDENTICAL, StackOutcome.EQUIVALENT)


def judge_cell(trial: Trial, baseline: Stack, stack: Stack, experiment: str) -> Cell:
    if fault := trial.fault(stack, experiment):
        return Cell(stack.name, experiment, fault[0], None, fault[1])
    ran_as = baseline if is_same(trial, baseline, stack, experiment) else stack
    old, new = (trial.verdicts(each, [experiment]) for each in (baseline, ran_as))
    scores = [_accuracy(verdict.outcome) for verdict in new if verdict.is_current]
    accuracy = statistics.mean(scores) if scores and all(map(math.isfinite, scores)) else None
    pairs = [(a, b) for a, b in zip(old, new, strict=True) if a.is_current and b.is_current]
    found = [first_divergence(a.outcome, b.outcome) for a, b in pairs]
    began = [str(min(filter(None, found)))] if any(found) else []

    def cell(outcome: StackOutcome, *reasons: str, **marks: bool) -> Cell:
        return Cell(stack.name, experiment, outcome, accuracy, "; ".join(reasons), **marks)

    if failed := next((verdict for verdict in new if not verdict.passed), None):
        first = failed.reasons[0]
        outcome = StackOutcome.UNIMPORTABLE if first.cause is Cause.IMPORT else StackOutcome.FAILED
        never_ran = first.kind in (Gate.MISSING, Gate.STALE, Gate.DATA)
        return cell(
            outcome, f"{failed.reason} (seed {failed.run.seed})", *began, never_ran=never_ran
        )
    if ran_as is baseline:
        return cell(
            StackOutcome.IDENTICAL, "the baseline" if stack is baseline else "it changes no package"
        )
    if lacking := next((v for v in old if v.needs_job or math.isnan(_accuracy(v.outcome))), None):
        why = f"{baseline.name} does not ({lacking.reasons[0].brief})"
        return cell(StackOutcome.FAILED, f"no baseline: it passes its gates, and {why}")
    before, after = ([verdict.outcome for verdict in side] for side in (old, new))
    has_fallen, change = _accuracy_change(before, after)
    slower = _slowdown(before, after)
    if has_fallen or slower:
        return cell(StackOutcome.REGRESSED, change, *slower, *began, is_only_slower=not has_fallen)
    if began:
        return cell(StackOutcome.EQUIVALENT, change, *began)
    unseen = "the same logged losses and accuracies; a script's batches and weights are not seen"
    return cell(
        StackOutcome.IDENTICAL, unseen if new[0].run.is_program else "the same batches and weights"
    )


def is_same(trial: Trial, baseline: Stack, stack: Stack, experiment: str) -> bool:
    """Then its runs are the baseline's."""
    return trial.image(stack, experiment).digest == trial.image(baseline, experiment).digest


def _accuracy(outcome: Outcome) -> float:
    value = outcome.last("test", "accuracy")
    return math.nan if value is None else value


def _accuracy_change(old: Sequence[Outcome], new: Sequence[Outcome]) -> tuple[bool, str]:
    before, after = ([(each.folder, _accuracy(each)) for each in side] for side in (old, new))
    margin, _ = margin_of(before, after, old[0].samples("test"))
    means = [statistics.mean(map(_accuracy, side)) for side in (old, new)]
    text = f"test accuracy {means[0]:.4f} -> {means[1]:.4f} (noise {margin:.4f})"
    return means[0] - means[1] > margin, text


def _slowdown(old: Sequence[Outcome], new: Sequence[Outcome]) -> list[str]:
    machines = [(outcome.record or {})["machine"] for outcome in (*old, *new)]
    kinds = {
        tuple(each.get(key) for key in ("processor", "cores", "accelerator")) for each in machines
    }
    before, after = ([_seconds(outcome) for outcome in side] for side in (old, new))
    if len(kinds) > 1 or not all([*before, *after]):
        return []
    loads = [machine["others_share"] for machine in machines]
    margin = noise.speed_margin([1 / s for s in before], len(after))
    margin += noise.load_allowance(loads[: len(old)], loads[len(old) :])
    took, takes = statistics.geometric_mean(before), statistics.geometric_mean(after)
    is_slower = math.log(takes / took) > margin and takes - took > _LEAST_SECONDS
    return [f"slower: training took {took:.1f} -> {takes:.1f} s"] if is_slower else []


def _seconds(outcome: Outcome) -> float:
    """For all of its steps, also if it was resumed, without compiling. 0 if that is unknown."""
    if outcome.run.is_program:
        times = [p.wall_time for curve in outcome.curves_named().values() for p in curve.values()]
        return max(times) - min(times)
    speed = (outcome.record or {})["timing"]["images_per_s"]
    images = outcome.planned_steps / outcome.steps_per_epoch * outcome.samples("train")
    return images / speed if speed else 0.0
