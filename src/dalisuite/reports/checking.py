"""The verdict on some runs, and on a results folder: that also holds its tables to their logs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dalisuite.checks.judging import Judgement, judge
from dalisuite.formats.findings import Finding
from dalisuite.formats.plans import read_plan
from dalisuite.reports import tables
from dalisuite.reports.verdict import Row, Verdict

_OF_PROGRAMS = (
    "pixels and labels were not compared with the stored ones, since a program prepares its own. "
    "It saves no predictions, so it has no confusion matrix."
)


def judge_plan(results: Path) -> list[Judgement]:
    return [judge(results, run) for run in read_plan(results).runs]


def verdict_on(judged: Sequence[Judgement]) -> Verdict:
    cells = tables.rows_of("accuracy", judged)
    rows = [
        Row(each.run.experiment, f"seed {each.run.seed}", own, each.findings)
        for each, own in zip(judged, cells, strict=True)
    ]
    columns = ["experiment", "seed", "backend", "devices", "kept_step", "validation_accuracy"]
    columns.append("test_accuracy")
    if any(each.evidence.survey and each.evidence.survey.is_unequal for each in judged):
        columns += ["balanced_accuracy", "macro_f1"]
    columns += ["min_accuracy", "status"]
    filled = [column for column in columns if any(row[column] for row in cells)]
    programs = dict.fromkeys(each.run.family for each in judged if each.run.keys.is_program)
    notes = [f"{', '.join(programs)}: {_OF_PROGRAMS}"] if programs else []
    summary = f"{sum(each.passed for each in judged)} of {len(rows)} runs pass"
    return Verdict(summary, filled, rows, notes=notes)


def check_results(results: Path, strict: bool = False) -> Verdict:
    from dalisuite.config.origin import expectation  # the report would wait for pydantic

    expected = expectation(results)
    judged = [judge(results, run, not expected.in_working_folder) for run in expected.runs]
    faults = tables.disagreements(results, judged)
    checked = []
    for each in judged:
        own = faults.pop((each.run.experiment, str(each.run.seed)), [])
        checked.append(replace(each, findings=[*own, *each.findings]) if each.passed else each)
    for each in checked:
        if not each.passed:  # a summary that is off because a run failed is no news
            faults.pop((each.run.experiment, ""), None)
    others: list[Finding] = [fault for group in faults.values() for fault in group]
    verdict = verdict_on(checked)
    return replace(
        verdict,
        summary=f"{verdict.summary}, and the tables are faulty" if others else verdict.summary,
        findings=[*others, *expected.findings],
        notes=[*verdict.notes, f"Judged by {expected.basis}."],
        is_strict=strict,
    )
