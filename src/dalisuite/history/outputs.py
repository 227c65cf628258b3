"""`results/history.html` and `results/tables/history.tsv`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dalisuite.common.files import write_text
from dalisuite.formats import tsv
from dalisuite.formats.findings import fault
from dalisuite.history.events import Event, events
from dalisuite.history.next_steps import NextSteps
from dalisuite.history.nights import History
from dalisuite.history.series import Series, Status
from dalisuite.history.tracks import Point
from dalisuite.regressions.differences import changes
from dalisuite.regressions.readings import Key
from dalisuite.reports import pages, writers
from dalisuite.reports.charts import Chart, Line, band
from dalisuite.reports.verdict import Verdict

PAGE, TABLE = Path("results/history.html"), Path("results/tables/history.tsv")
_COLUMNS = "night date experiment seed test_accuracy images_per_s status changed".split()
_PLOTTED_NIGHTS = 365


def withdraw(folder: Path, junit: Path | None, markdown: Path | None) -> None:
    """Leave no green verdict of the night before, even if this one is killed or the disk fills."""
    for name in (PAGE, "results/report.html", "results/passed.txt"):
        (folder / name).unlink(missing_ok=True)
    files = [path if path and path.is_file() else None for path in (junit, markdown)]
    for path in filter(None, files):
        path.write_bytes(b"")
    unfinished = Verdict("the night has not finished", (), (), [fault("failed", "unfinished")])
    writers.write_files(unfinished, *files)


def write_outputs(
    folder: Path, history: History, series: Sequence[Series], verdict: Verdict, steps: NextSteps
) -> None:
    places = {night.name: place for place, night in enumerate(history.nights)}
    rows = sorted((row for each in series for row in _rows(each)), key=lambda row: places[row[0]])
    write_text(folder / TABLE, tsv.render(_COLUMNS, rows))
    in_order = sorted(series, key=lambda each: (each.entries[-1].passed, each.experiment))
    sections = []
    for each in in_order:
        happened = list(events(each))
        sections.append((each, list(_charts(each, happened)), happened))
    page = pages.render("history.html.j2", verdict=verdict, sections=sections, steps=steps)
    write_text(folder / PAGE, page)


def _rows(series: Series) -> Iterator[tuple[Any, ...]]:
    for last, entry in zip([None, *series.entries], series.entries, strict=False):
        run = entry.night.name, entry.night.date, entry.result.experiment
        changed = "; ".join(map(str, changes(last.result, entry.result))) if last else ""
        for score in entry.result.scores:
            is_sound = entry.status is Status.FAIL and not score.faults
            status = Status.PASS if is_sound else entry.status
            yield *run, score.seed, score.test_accuracy, score.images_per_s, status.value, changed


def _charts(series: Series, happened: Sequence[Event]) -> Iterator[Chart]:
    marks = {event.entry.place: "bad" if event.cause else "good" for event in happened}
    figures: dict[Key, list[Point]] = {}
    for entry in series.entries[-_PLOTTED_NIGHTS:]:
        for key, point in entry.points.items():
            figures.setdefault(key, []).append(point)
    for (metric, machine), points in figures.items():
        seeds = {p.night: list(map(metric.figure, p.reading.values)) for p in points}
        values = {
            "limit": [(p.night, p.comparison.limit) for p in points if p.comparison],
            "series-1": [(p.night, p.reading.mean) for p in points],
            "red": [(p.night, p.reading.mean) for p in points if p.regression],
        }
        lines = [Line(name, [(x, metric.figure(y)) for x, y in values[name]]) for name in values]
        ends = series.entries[points[0].night].when, series.entries[points[-1].night].when
        title = f"{metric} on {machine}" if machine else metric.value
        yield Chart(title, [band(seeds), *lines], ends, marks)
