"""The verdict on a results folder: its runs pass their gates, and its tables say what they did."""

from dataclasses import dataclass, replace
from pathlib import Path

from dalisuite.results import tables
from dalisuite.results.gates import Verdict, judge
from dalisuite.results.reasons import Gate, Reason


@dataclass(frozen=True)
class Check:
    verdicts: list[Verdict]
    problems: list[str]
    """Faults of the tables that belong to no one run."""
    basis: str = ""
    """The config that the runs were held against."""
    doubts: tuple[str, ...] = ()
    """Warnings that belong to no one run."""
    is_strict: bool = False

    @property
    def warnings(self) -> int:
        return len(self.doubts) + sum(len(verdict.warnings) for verdict in self.verdicts)

    @property
    def passed(self) -> bool:
        is_sound = not self.problems and all(verdict.passed for verdict in self.verdicts)
        return is_sound and not (self.is_strict and self.warnings)

    @property
    def headline(self) -> str:
        passing = sum(verdict.passed for verdict in self.verdicts)
        parts = [f"{passing} of {len(self.verdicts)} runs pass"]
        if self.warnings:
            parts.append(f"with {self.warnings} warning{'s' * (self.warnings > 1)}")
        if self.warnings and self.is_strict:
            parts.append("which --strict does not allow")
        if self.problems:
            parts.append("and the tables are faulty")
        return f"{'PASS' if self.passed else 'FAIL'}: {', '.join(parts)}"


def check_results(results: Path, strict: bool = False) -> Check:
    from dalisuite.plan.origin import expectation  # the report would wait for pydantic

    expected = expectation(results)
    verdicts = [judge(results, run, not expected.in_working_folder) for run in expected.runs]
    faults: dict[tuple[str, str], list[str]] = {}
    for name in tables.TABLES:
        for key, fault in tables.disagreements(results, name, verdicts).items():
            faults.setdefault(key, []).append(fault)
    checked = []
    for verdict in verdicts:
        own = faults.pop((verdict.run.experiment, str(verdict.run.seed)), [])
        if verdict.passed and own:
            verdict = replace(verdict, reasons=tuple(Reason(Gate.TABLES, fault) for fault in own))
        checked.append(verdict)
    for verdict in checked:  # a summary that is off because a run failed is no news
        if not verdict.passed:
            faults.pop((verdict.run.experiment, ""), None)
    problems = [fault for group in faults.values() for fault in group]
    return Check(checked, problems, expected.basis, expected.warnings, strict)
