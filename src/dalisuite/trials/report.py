"""What came of `try`: for the terminal, as a table and as a page."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dalisuite.common.files import write_text
from dalisuite.common.text import printable
from dalisuite.results import exports, pages, tsv
from dalisuite.trials.axes import Axes
from dalisuite.trials.cells import Cell
from dalisuite.trials.stacks import Stack, shortened

TABLE, PAGE = Path("results/tables/stacks.tsv"), Path("results/stacks.html")
_COLUMNS = ("stack", "experiment", "outcome", "test_accuracy", "reason")


@dataclass(frozen=True)
class Tried:
    stack: Stack
    cells: list[Cell]
    changes: dict[str, dict[str, str]]
    """By image and package."""
    pins: dict[str, list[str]] | None = None
    """By image, the `images.packages` that give what was tested. None if no config could."""

    @property
    def how_to_keep(self) -> list[str]:
        """Lines for the config."""
        if self.pins is None or not all(cell.passed for cell in self.cells):
            return []
        pins = {name: each for name, each in self.pins.items() if self.changes[name]}
        images = [f"{name}: {_yaml(place)}" for name, place in self.stack.images.items()]
        lists = ", ".join(f"{name}: {_yaml(each)}" for name, each in pins.items())
        images += [f"packages: {{{lists}}}"] if lists else []
        lines = [f"images: {{{', '.join(images)}}}"] if images else []
        lines += [f"env: {_yaml(self.stack.env)}"] if self.stack.env else []
        return list(map(printable, lines))


def _yaml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True)
class Grid:
    title: str
    columns: list[str]
    rows: dict[str, list[Cell]]


def passed(tried: Sequence[Tried]) -> bool:
    return all(cell.passed for each in tried for cell in each.cells)


def headline(tried: Sequence[Tried]) -> str:
    locked, *others = tried
    counts = Counter(cell.outcome for each in others for cell in each.cells)
    parts = [f"{count} {outcome}" for outcome, count in counts.items()]
    parts += [] if passed([locked]) else ["and the locked stack itself fails"]
    if any(cell.baseline_varies for each in others for cell in each.cells):
        parts.append("and the locked stack does not repeat its own results")
    return f"{'PASS' if passed(tried) else 'FAIL'}: {', '.join(parts)}"


def grids(tried: Sequence[Tried], axes: Axes) -> list[Grid]:
    """With two axes, one grid for each experiment. Otherwise stacks against experiments."""
    experiments = [cell.experiment for cell in tried[0].cells]

    def find(requirements: set[str], experiment: str) -> Cell:
        each = next(each for each in tried if requirements <= set(each.stack.requirements))
        return next(cell for cell in each.cells if cell.experiment == experiment)

    if len(long := [list(map(str, axis)) for axis in axes if len(axis) > 1]) == 2:
        down, across = long
        columns = list(map(shortened, across))
        return [
            Grid(name, columns, {shortened(a): [find({a, b}, name) for b in across] for a in down})
            for name in experiments
        ]
    return [Grid("stack", experiments, {each.stack.name: each.cells for each in tried})]


def evidence(each: Tried) -> list[str]:
    lines = [f"in full: {each.stack.full_name}"] * (each.stack.name != each.stack.full_name)
    lines += [f"{cell.experiment}: {cell.outcome}: {cell.reason}" for cell in each.cells]
    for image, moved in each.changes.items():
        listed = ", ".join(f"{name} {change}" for name, change in moved.items())
        lines += [f"changes in the {image} image: {listed}"] if listed else []
    return [printable(line) for line in lines]


def terminal(tried: Sequence[Tried], axes: Axes) -> str:
    parts = [headline(tried)]
    for grid in grids(tried, axes):
        header = dict(enumerate([grid.title, *grid.columns]))
        rows = [[name, *(cell.outcome for cell in row)] for name, row in grid.rows.items()]
        keys = [f"{title}{' ' * (index == 0)}" for index, title in header.items()]
        parts.append(exports.aligned(keys, [dict(zip(keys, row, strict=True)) for row in rows]))
    for each in tried[passed(tried[:1]) :]:
        keep = [f"to keep it, add to your config:  {line}" for line in each.how_to_keep]
        parts.append("\n  ".join([printable(each.stack.name), *evidence(each), *keep]))
    return "\n\n".join(parts)


def write_outputs(tried: Sequence[Tried], axes: Axes, charts: Mapping[str, str]) -> None:
    rows = [[getattr(cell, name) for name in _COLUMNS] for each in tried for cell in each.cells]
    write_text(TABLE, tsv.render(_COLUMNS, rows))
    page = (
        pages.templates()
        .get_template("stacks.html.j2")
        .render(
            headline=headline(tried),
            passed=passed(tried),
            grids=grids(tried, axes),
            tried=tried,
            charts=charts,
        )
    )
    write_text(PAGE, page)
