"""The verdict on a results folder: its runs pass their gates, and its tables say what they did."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from dalisuite.plan import current_plan
from dalisuite.results import tables
from dalisuite.results.gates import Verdict, judge


@dataclass(frozen=True)
class Check:
    verdicts: list[Verdict]
    problems: list[str]
    """Faults of the tables that belong to no one run."""

    @property
    def passed(self) -> bool:
        return not self.problems and all(verdict.passed for verdict in self.verdicts)

    @property
    def headline(self) -> str:
        passing = sum(verdict.passed for verdict in self.verdicts)
        runs = f"{passing} of {len(self.verdicts)} runs pass"
        tables_too = ", and the tables are faulty" if self.problems else ""
        return f"{'PASS' if self.passed else 'FAIL'}: {runs}{tables_too}"


def check_results(results: Path) -> Check:
    verdicts = [judge(results, run) for run in current_plan(results)]
    faults: dict[tuple[str, str], list[str]] = {}
    for name in tables.TABLES:
        for key, fault in tables.disagreements(results, name, verdicts).items():
            faults.setdefault(key, []).append(fault)
    checked = []
    for verdict in verdicts:
        own = faults.pop((verdict.run.experiment, str(verdict.run.seed)), [])
        if verdict.passed and own:
            verdict = Verdict(verdict.outcome, tuple(f"tables: {fault}" for fault in own))
        checked.append(verdict)
    for verdict in checked:  # a summary that is off because a run failed is no news
        if not verdict.passed:
            faults.pop((verdict.run.experiment, ""), None)
    return Check(checked, [fault for group in faults.values() for fault in group])
