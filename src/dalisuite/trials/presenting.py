"""What came of `try`: as a verdict, as a table and as a page."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dalisuite.common.files import write_text
from dalisuite.formats import tsv
from dalisuite.reports import pages
from dalisuite.reports.charts import Chart
from dalisuite.reports.verdict import Row, Verdict
from dalisuite.trials.assessing import Assessment
from dalisuite.trials.axes import Axes
from dalisuite.trials.stacks import Stack, shortened

TABLE, PAGE = Path("results/tables/stacks.tsv"), Path("results/stacks.html")
_COLUMNS = ("stack", "experiment", "outcome", "test_accuracy", "reason")
Grid = list[dict[str, str]]


@dataclass(frozen=True)
class Tried:
    stack: Stack
    assessments: list[Assessment]
    changes: dict[str, dict[str, str]] = field(default_factory=dict)
    """By image and package."""
    how_to_keep: Sequence[str] = ()
    """Lines for the config."""

    @property
    def passed(self) -> bool:
        return all(each.passed for each in self.assessments)

    @property
    def description(self) -> list[str]:
        name = self.stack.full_name
        lines = [] if name == self.stack.name else [f"in full: {name}"]
        for image, moved in self.changes.items():
            listed = ", ".join(f"{name} {change}" for name, change in moved.items())
            lines += [f"changes in the {image} image: {listed}"] if listed else []
        return lines


def verdict_on(tried: Sequence[Tried]) -> Verdict:
    """The locked stack comes first."""
    rows, notes = [], []
    for each in tried:
        name, lines = each.stack.name, each.description
        for one in each.assessments:
            cells = {"stack": name, "experiment": one.experiment, "outcome": one.outcome.value}
            cells["test_accuracy"] = "" if one.test_accuracy is None else f"{one.test_accuracy:.4f}"
            rows.append(Row(one.experiment, f"on {name}", cells, one.findings))
            lines += [f"{one.experiment}: {'; '.join(one.details)}"] if one.details else []
        lines += [f"to keep it, add to your config:  {line}" for line in each.how_to_keep]
        notes += [f"{name}: {line}" for line in lines if each is not tried[0]]
    others = [one for each in tried[1:] for one in each.assessments]
    parts = [f"{count} {name}" for name, count in Counter(one.outcome for one in others).items()]
    if not tried[0].passed:
        parts.append("and the locked stack itself fails")
    if any(one.baseline_varies for one in others):
        parts.append("and the locked stack does not repeat its own results")
    return Verdict(", ".join(parts), _COLUMNS[:-1], rows, notes=notes)


def grids(tried: Sequence[Tried], axes: Axes) -> list[Grid]:
    """With two axes, the rows of a table of outcomes for each experiment."""
    varied = [list(map(str, axis)) for axis in axes if len(axis) > 1]
    if len(varied) != 2:
        return []

    def row(index: int, down: str) -> dict[str, str]:
        cells = {tried[0].assessments[index].experiment: shortened(down)}
        for across in varied[1]:
            (each,) = (each for each in tried if {down, across} <= set(each.stack.requirements))
            cells[shortened(across)] = each.assessments[index].outcome.value
        return cells

    return [[row(index, down) for down in varied[0]] for index in range(len(tried[0].assessments))]


def write_outputs(tried: Sequence[Tried], axes: Axes, curves: Mapping[str, list[Chart]]) -> None:
    rows = [
        (each.stack.name, one.experiment, one.outcome, one.test_accuracy, one.reason)
        for each in tried
        for one in each.assessments
    ]
    write_text(TABLE, tsv.render(_COLUMNS, rows))
    verdict = replace(verdict_on(tried), notes=[])  # the page gives them under each stack
    shown = {"verdict": verdict, "grids": grids(tried, axes), "curves": curves}
    write_text(PAGE, pages.render("stacks.html.j2", tried=tried, **shown))
