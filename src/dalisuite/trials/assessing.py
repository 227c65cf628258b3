"""The outcome of one experiment on one stack, against its baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from dalisuite.checks.judging import Judgement
from dalisuite.environments.outcomes import StackOutcome
from dalisuite.formats.findings import Finding, Level, fault
from dalisuite.formats.kinds import sentence
from dalisuite.formats.runs import Cause
from dalisuite.regressions.comparison import Comparison, compare_results
from dalisuite.regressions.readings import Key, Metric, Reading, readings_of
from dalisuite.regressions.results import Result
from dalisuite.reports.measured import results_of
from dalisuite.trials.divergence import Divergence, first_divergence
from dalisuite.trials.stacks import Stack
from dalisuite.trials.trial import Trial, train

_SEEN = "it passes its checks with the same batches and logs; its weights were not compared"
_OF_CAUSE = {
    Cause.IMPORT.value: StackOutcome.UNIMPORTABLE,
    Cause.STAND_IN.value: StackOutcome.UNTESTED,
}


@dataclass(frozen=True)
class Assessment:
    experiment: str
    outcome: StackOutcome
    findings: list[Finding]
    readings: dict[Key, Reading] = field(default_factory=dict)
    details: list[str] = field(default_factory=list)
    """What was seen besides, such as where a difference began."""
    differs: bool = False
    """Its runs finished, and are slower than the baseline's or not the same."""
    baseline_varies: bool = False

    @property
    def test_accuracy(self) -> float | None:
        reading = self.readings.get((Metric.ACCURACY, ""))
        return reading.mean if reading else None

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level is Level.FAULT]

    @property
    def passed(self) -> bool:
        return not self.faults

    @property
    def reason(self) -> str:
        return "; ".join(dict.fromkeys([*map(sentence, self.faults), *self.details]))

    @property
    def is_undecided(self) -> bool:
        return self.outcome in (StackOutcome.UNINSTALLABLE, StackOutcome.UNTESTED)

    @property
    def is_only_slower(self) -> bool:
        measures = {finding.facts.get("measure") for finding in self.faults}
        return self.outcome is StackOutcome.REGRESSED and Metric.ACCURACY not in measures


def judge_stacks(
    trial: Trial, baseline: Stack, stacks: Sequence[Stack], experiments: Sequence[str]
) -> list[list[Assessment]]:
    """Where a stack differs, the baseline is trained again before the stack gets the blame."""
    rows = [[_assess(trial, baseline, stack, name) for name in experiments] for stack in stacks]
    differing = sorted({each.experiment for row in rows for each in row if each.differs})
    train(trial, [(baseline.repeated, differing)] if differing else [])
    for stack, row in zip(stacks, rows, strict=True):
        for index, each in enumerate(row):
            if each.differs:
                row[index] = _assess(trial, baseline, stack, each.experiment, is_repeated=True)
    return rows


def variation(trial: Trial, stack: Stack, experiment: str) -> str | None:
    """How the two trainings of a repeated stack differ."""
    first, second = (trial.judged(each, [experiment]) for each in (stack, stack.repeated))
    for a, b in zip(first, second, strict=True):
        if a.is_current and not b.is_current:
            return f"a second run of it did not finish: {b.reason}"
    began = _divergence(first, second)
    return f"two runs of it differ in {began.place}" if began else None


def _divergence(old: Sequence[Judgement], new: Sequence[Judgement]) -> Divergence | None:
    pairs = [(a, b) for a, b in zip(old, new, strict=True) if a.is_current and b.is_current]
    found = (first_divergence(a.evidence, b.evidence) for a, b in pairs)
    return min(filter(None, found), default=None)


def _assess(
    trial: Trial, baseline: Stack, stack: Stack, experiment: str, is_repeated: bool = False
) -> Assessment:
    if refusal := trial.refusal(stack, experiment):
        return Assessment(experiment, refusal.outcome, [fault("stack", text=refusal.reason)])
    ran_as = baseline if trial.is_same(baseline, stack, experiment) else stack
    old, new = (trial.judged(each, [experiment]) for each in (baseline, ran_as))
    result = results_of(new)[experiment]
    findings = [finding for each in new for finding in each.findings]
    began = None if ran_as is baseline else _divergence(old, new)
    varies = variation(trial, baseline, experiment) if is_repeated else None
    details = [str(began)] if began else []
    if varies:
        details = [f"the baseline does not repeat, so this stack may not be the cause ({varies})"]
    if result.failed:
        outcome = _outcome_of_failure(new)
    elif ran_as is baseline:
        outcome = StackOutcome.IDENTICAL
        details = ["the baseline" if stack is baseline else "it changes nothing"]
    elif unusable := _unusable(old):
        is_untested = _outcome_of_failure(old) is StackOutcome.UNTESTED
        outcome = StackOutcome.UNTESTED if is_untested else StackOutcome.FAILED
        findings.append(fault("baseline", "crashed", stack=baseline.name, why=unusable.reason))
    else:
        comparisons, lacking = _compared(old, stack, result)
        worse = [each for each in comparisons if each.is_worse]
        if is_repeated and not _unusable(second := trial.judged(baseline.repeated, [experiment])):
            again, _ = _compared(second, stack, result)
            worse = [w for w in worse if any(a.is_worse and a.metric is w.metric for a in again)]
        findings += [*lacking, *(each.as_fault for each in worse)]
        if worse or began:
            outcome = StackOutcome.REGRESSED if worse else StackOutcome.EQUIVALENT
            details[:0] = [str(each) for each in comparisons if each not in worse]
        else:
            outcome = StackOutcome.IDENTICAL
            details = [_SEEN if new[0].run.keys.is_program else "the same batches and weights"]
    if outcome is StackOutcome.UNTESTED:
        findings.insert(0, fault("stack", "stand-in"))
    differs = bool(began) or outcome is StackOutcome.REGRESSED
    return Assessment(
        experiment, outcome, findings, readings_of(result, {}), details, differs, bool(varies)
    )


def _compared(
    baseline: Sequence[Judgement], stack: Stack, result: Result
) -> tuple[list[Comparison], list[Finding]]:
    old = results_of(baseline)[result.experiment]
    return compare_results(old, result, (baseline[0].evidence.results, stack.folder))


def _outcome_of_failure(judged: Sequence[Judgement]) -> StackOutcome:
    first = next(finding for each in judged for finding in each.at(Level.FAULT))
    return _OF_CAUSE.get(str(first.facts.get("cause")), StackOutcome.FAILED)


def _unusable(judged: Sequence[Judgement]) -> Judgement | None:
    """A run that cannot serve as a baseline. One that is under its floor can."""
    for each in judged:
        accuracy = each.evidence.last("test", "accuracy")
        has_score = accuracy is not None and math.isfinite(accuracy)
        if not each.passed and (each.needs_job or not has_score):
            return each
    return None
