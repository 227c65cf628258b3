"""Judged runs, in the form in which they are compared."""

from collections.abc import Mapping, Sequence

from dalisuite.checks.judging import Judgement
from dalisuite.regressions.results import Result, results_from
from dalisuite.reports.tables import rows_of


def results_of(
    judged: Sequence[Judgement], provenance: Sequence[Mapping[str, str]] = ()
) -> dict[str, Result]:
    """By experiment. A run that is not current has no figures. `provenance` adds to that table."""
    current = [each for each in judged if each.is_current]
    findings = {(each.run.experiment, each.run.seed): each.findings for each in judged}
    more = {"provenance": provenance}
    return results_from(findings, lambda name: [*rows_of(name, current), *more.get(name, ())])
