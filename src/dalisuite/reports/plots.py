"""The report's charts of accuracy and loss."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from dalisuite.checks.evidence import Evidence
from dalisuite.reports.charts import Chart, Line, band

_METRICS = ("accuracy", "loss")
_STYLES = {"train": "series-1", "validation": "series-3", "test": "series-2"}
_NAMED = 8


def _by_step(runs: Sequence[Evidence], split: str, metric: str) -> dict[int, list[float]]:
    values = defaultdict(list)
    for run in runs:
        for step, point in run.curve(split, metric).items():
            if math.isfinite(point.value):
                values[step].append(point.value)
    return dict(sorted(values.items()))


def curves(runs: Sequence[Evidence]) -> Iterator[Chart]:
    """Lines are means over seeds, and bands reach from the lowest seed to the highest."""
    kept = {run.kept_step: "good" for run in runs if run.kept_step}
    for metric in _METRICS:
        lines = []
        for split, style in _STYLES.items():
            if values := _by_step(runs, split, metric):
                means = [(step, statistics.fmean(values[step])) for step in values]
                lines += [band(values), Line(style, means, split)]
        yield from _chart(metric, lines, "step", kept)


def overlaid(
    groups: Mapping[str, Sequence[Evidence]], split: str, in_epochs: bool = False
) -> Iterator[Chart]:
    """The mean of each group, under its label. Those after the first few are grey and unnamed."""
    for metric in _METRICS:
        lines = []
        for place, (label, runs) in enumerate(groups.items()):
            values = _by_step(runs, split, metric)
            unit = runs[0].steps_per_epoch if in_epochs else 1
            means = [(step / unit, statistics.fmean(values[step])) for step in values]
            is_named = place < _NAMED
            lines.append(
                Line(f"series-{place}", means, label) if is_named else Line("limit", means)
            )
        yield from _chart(f"{split} {metric}", lines, "epoch" if in_epochs else "step", {})


def beside_the_first(groups: Mapping[str, Sequence[Evidence]], split: str) -> Iterator[Chart]:
    """As `overlaid`, on as many charts as it takes to name every group."""
    first, *others = groups
    for start in range(0, len(others) or 1, _NAMED - 1):
        labels = [first, *others[start : start + _NAMED - 1]]
        yield from overlaid({label: groups[label] for label in labels}, split)


def _chart(title: str, lines: list[Line], unit: str, marks: dict[int, str]) -> Iterator[Chart]:
    """None if nothing was logged."""
    if places := [x for line in lines for x, _ in line.points]:
        yield Chart(title, lines, (f"{unit} {min(places):,g}", f"{unit} {max(places):,g}"), marks)
