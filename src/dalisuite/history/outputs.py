"""`results/history.html` and `results/tables/history.tsv`."""

import base64
import io
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.figure import Figure

from dalisuite.common.files import write_text
from dalisuite.history.changes import changes
from dalisuite.history.events import Event, events
from dalisuite.history.levels import Metric
from dalisuite.history.series import Series
from dalisuite.history.summary import COLUMNS, Summary, machine_name
from dalisuite.results import pages, tsv

PAGE, TABLE = Path("results/history.html"), Path("results/tables/history.tsv")
_TABLE_COLUMNS = "night date experiment seed test_accuracy images_per_s status changed".split()
_LABELS = {Metric.ACCURACY: "test accuracy", Metric.SPEED: "images/s"}
_BLUE, _RED, _GREEN, _GREY = "#0072b2", "#b3261e", "#17703a", "#55626c"


def write_outputs(folder: Path, series: Sequence[Series], summary: Summary) -> None:
    rows = sorted((row for each in series for row in _rows(each)), key=lambda row: row[0])
    write_text(folder / TABLE, tsv.render(_TABLE_COLUMNS, (row[1:] for row in rows)))
    in_order = sorted(series, key=lambda each: (each.entries[-1].passed, each.experiment))
    template = pages.templates().get_template("history.html.j2")
    sections = list(map(_section, in_order))
    write_text(folder / PAGE, template.render(summary=summary, columns=COLUMNS, sections=sections))


def _rows(series: Series) -> Iterator[tuple[Any, ...]]:
    """Each begins with the night's time, by which they are sorted."""
    for last, entry in zip([None, *series.entries], series.entries, strict=False):
        night = entry.night.at, entry.night.name, entry.night.date, series.experiment
        changed = "; ".join(map(str, changes(last.result, entry.result))) if last else ""
        for score in entry.result.scores:
            status = "pass" if entry.result.failed and not score.reason else entry.status.value
            yield *night, score.seed, score.test_accuracy, score.images_per_s, status, changed


def _section(series: Series) -> dict[str, Any]:
    found = list(events(series))
    plot = _plot(series, found)
    return {"series": series, "machine": machine_name(series), "events": found, "plot": plot}


def _plot(series: Series, found: Sequence[Event]) -> str | None:
    """As a data address. None if no night has a figure."""
    known = {finding.reading.metric for entry in series.entries for finding in entry.findings}
    if not known:
        return None
    figure = Figure(figsize=(9.6, 0.4 + 1.9 * len(known)), layout="constrained")
    panels = figure.subplots(len(known), sharex=True, squeeze=False)[:, 0]
    for axes, metric in zip(panels, sorted(known), strict=True):
        _panel(axes, series, metric)
        for number, event in enumerate(found, 1):
            if event.metric in (metric, None):
                at, colour = event.entry.night.at, _RED if event.is_bad else _GREEN
                axes.axvline(at, color=colour, linewidth=0.8, zorder=1)
                top, side = axes.get_xaxis_transform(), "right" if event.is_bad else "left"
                axes.text(at, 1.02, number, transform=top, color=colour, ha=side, weight="bold")
    first, last = series.entries[0].night.at, series.entries[-1].night.at
    edge = max((last - first) / 50, timedelta(seconds=30))
    panels[-1].set_xlim(first - edge, last + edge)
    panels[-1].xaxis.set_major_formatter(dates.ConciseDateFormatter(dates.AutoDateLocator()))
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=110, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}"


def _panel(axes: Any, series: Series, metric: Metric) -> None:
    own = [(e, f) for e in series.entries for f in e.findings if f.reading.metric is metric]
    times = dates.date2num([entry.night.at for entry, _ in own])
    figures = [
        (f.reading.mean, min(f.reading.values), max(f.reading.values), f.limit) for _, f in own
    ]
    mean, low, high, limit = (np.exp(figures) if metric is Metric.SPEED else np.array(figures)).T
    red = np.array([finding.regression is not None for _, finding in own])
    size = 4 if len(own) < 100 else 2
    axes.xaxis_date()
    axes.fill_between(times, low, high, color=_BLUE, alpha=0.15, linewidth=0)
    axes.plot(times, limit, color=_GREY, linestyle="--", linewidth=1, drawstyle="steps-pre")
    axes.plot(times, mean, color=_BLUE, linewidth=1, marker="o", markersize=size)
    axes.plot(times[red], mean[red], "o", color=_RED, markersize=size + 1)
    axes.set_ylabel(_LABELS[metric])
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
