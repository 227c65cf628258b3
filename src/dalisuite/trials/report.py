"""What came of `try`: for the terminal, as a table and as a page."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dalisuite.common.files import write_text
from dalisuite.common.text import printable
from dalisuite.results import exports, pages, tsv
from dalisuite.trials.cells import Cell
from dalisuite.trials.stacks import Stack

TABLE, PAGE = Path("results/tables/stacks.tsv"), Path("results/stacks.html")
_COLUMNS = ("stack", "experiment", "outcome", "test_accuracy", "reason")


@dataclass(frozen=True)
class Tried:
    stack: Stack
    cells: list[Cell]
    changes: dict[str, dict[str, str]]
    """By image and package."""

    @property
    def how_to_keep(self) -> str | None:
        """A line for the config."""
        is_worth = any(self.changes.values()) and all(cell.passed for cell in self.cells)
        lists = [f"{name}: {json.dumps(asked)}" for name, asked in self.stack.packages.items()]
        return f"images: {{packages: {{{', '.join(lists)}}}}}" if is_worth else None


@dataclass(frozen=True)
class Grid:
    title: str
    columns: list[str]
    rows: dict[str, list[Cell | None]]


def passed(tried: Sequence[Tried]) -> bool:
    return all(cell.passed for each in tried for cell in each.cells)


def headline(tried: Sequence[Tried]) -> str:
    locked, *others = tried
    counts = Counter(cell.outcome for each in others for cell in each.cells)
    parts = [f"{count} {outcome}" for outcome, count in counts.items()]
    parts += [] if passed([locked]) else ["and the locked stack itself fails"]
    return f"{'PASS' if passed(tried) else 'FAIL'}: {', '.join(parts)}"


def grids(tried: Sequence[Tried], axes: Sequence[Sequence[str]]) -> list[Grid]:
    """With two axes, one grid for each experiment. Otherwise stacks against experiments."""
    experiments = [cell.experiment for cell in tried[0].cells]

    def find(requirements: set[str], experiment: str) -> Cell | None:
        each = next(each for each in tried if requirements <= set(each.stack.requirements))
        return next((cell for cell in each.cells if cell.experiment == experiment), None)

    if len(long := [axis for axis in axes if len(axis) > 1]) == 2:
        return [
            Grid(name, list(long[1]), {a: [find({a, b}, name) for b in long[1]] for a in long[0]})
            for name in experiments
        ]
    rows = {t.stack.name: [find(set(t.stack.requirements), e) for e in experiments] for t in tried}
    return [Grid("stack", experiments, rows)]


def evidence(each: Tried) -> list[str]:
    lines = [f"{cell.experiment}: {cell.outcome}: {cell.reason}" for cell in each.cells]
    for image, moved in each.changes.items():
        listed = ", ".join(f"{name} {change}" for name, change in moved.items())
        lines += [f"changes in the {image} image: {listed}"] if listed else []
    return [printable(line) for line in lines]


def terminal(tried: Sequence[Tried], axes: Sequence[Sequence[str]]) -> str:
    parts = [headline(tried)]
    for grid in grids(tried, axes):
        header = dict(enumerate([grid.title, *grid.columns]))
        rows = [[name, *(c.outcome if c else "-" for c in row)] for name, row in grid.rows.items()]
        keys = [f"{title}{' ' * (index == 0)}" for index, title in header.items()]
        parts.append(exports.aligned(keys, [dict(zip(keys, row, strict=True)) for row in rows]))
    for each in tried[passed(tried[:1]) :]:
        keep = [f"to keep it, add to your config:  {each.how_to_keep}"] if each.how_to_keep else []
        parts.append("\n  ".join([each.stack.name, *evidence(each), *keep]))
    return "\n\n".join(parts)


def write_outputs(tried: Sequence[Tried], axes: Sequence[Sequence[str]]) -> None:
    rows = [[getattr(cell, name) for name in _COLUMNS] for each in tried for cell in each.cells]
    write_text(TABLE, tsv.render(_COLUMNS, rows))
    page = (
        pages.templates()
        .get_template("stacks.html.j2")
        .render(
            headline=headline(tried), passed=passed(tried), grids=grids(tried, axes), tried=tried
        )
    )
    write_text(PAGE, page)
