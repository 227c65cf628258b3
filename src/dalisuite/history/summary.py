"""The verdict on the last night."""

from collections.abc import Iterator, Sequence

from dalisuite.common.text import some
from dalisuite.formats.findings import Finding, Level, fault, unchecked, warning
from dalisuite.history.events import causes
from dalisuite.history.next_steps import NextSteps
from dalisuite.history.nights import Night
from dalisuite.history.series import Entry, Series, Status
from dalisuite.regressions.differences import changes
from dalisuite.regressions.readings import Metric
from dalisuite.reports.verdict import Row, Verdict

_COLUMNS = {
    Metric.ACCURACY: {"new": "test_accuracy", "old": "baseline", "limit": "limit"},
    Metric.SPEED: {"new": "images_per_s", "old": "baseline_per_s"},
    Metric.TIME: {"new": "train_s", "old": "baseline_s"},
}
_INSTANT = 0.01  # seconds, as of a program that logs only at its end
_FIRST = unchecked("baseline", "first")
_ALL = ("experiment", "status", *(name for own in _COLUMNS.values() for name in own.values()))


def verdict_on(series: Sequence[Series], night: Night, steps: NextSteps) -> Verdict:
    """The red experiments come first."""
    rows, notes = [], []
    for each in series:
        last, name = each.entries[-1], each.experiment
        if last.night is night:
            rows.append(Row(name, "nightly", _cells(last), [*_findings(each, steps)]))
        elif each.is_missed_by(night):
            dropped = fault("baseline", "dropped", status=last.status.value, when=last.when)
            cells = dict.fromkeys(_ALL, "") | {"experiment": name, "status": "missing"}
            rows.append(Row(name, "nightly", cells, [dropped, steps.to_accept(name)]))
        elif not each.is_ended:
            notes.append(f"{name} was not selected, and keeps its baseline.")
    red = [row for row in rows if row.cells["status"] not in (Status.PASS, Status.ACCEPTED)]
    rows = [*red, *(row for row in rows if row not in red)]
    summary = f"{len(rows) - len(red)} of {len(rows)} experiments pass on {night.date}"
    columns = [column for column in _ALL if any(row.cells[column] for row in rows)]
    return Verdict(summary, columns, rows, night.findings, notes)


def _cells(entry: Entry) -> dict[str, str]:
    cells = dict.fromkeys(_ALL, "")
    for (metric, _), point in entry.points.items():
        tonight = {"new": metric.shown(point.reading.mean)}
        shown = point.comparison.shown if point.comparison else tonight
        cells |= {column: shown.get(key, "") for key, column in _COLUMNS[metric].items()}
    return cells | {"experiment": entry.result.experiment, "status": entry.status.value}


def _findings(series: Series, steps: NextSteps) -> Iterator[Finding]:
    entry, before = series.entries[-1], series.last_trained(-1)
    yield from (own := entry.result.findings)
    if not entry.passed:
        yield from _faults(series, steps)
    if entry.status is not Status.FAIL:
        yield from _not_compared(entry)
    for track in series.tracks.values():
        if track.last.comparison and track.last.is_implausible:
            command = steps.to_accept(series.experiment).facts["command"]
            yield warning("rise", "accuracy", command=command, **track.last.comparison.shown)
            if before and changes(before.result, entry.result):
                yield warning("changed", "rise", **_between(before, entry))
    if before and before.result.experiment != series.experiment:
        yield warning("new", "name", name=before.result.experiment)
    if before and (new := _caveats(own) - _caveats(before.result.findings)):
        yield warning("new", "kinds", kinds=sorted(new), when=before.when)


def _faults(series: Series, steps: NextSteps) -> Iterator[Finding]:
    entry = series.entries[-1]
    for point in entry.points.values():
        if point.regression and point.comparison:
            yield point.comparison.as_fault
    for (metric, machine), point in entry.owed.items():
        if machine and point.regression and point.comparison:
            yield fault("regressed", "stands", machine=machine, **point.comparison.shown)
        else:
            old = metric.shown(point.reading.mean)
            yield fault("baseline", "unread", measure=metric.value, old=old)
    for event in causes(series):
        if event.before:
            yield fault("changed", event.cause, **_between(event.before, event.entry))
            yield from steps.to_test(event)
    if entry.status is Status.REGRESSED:
        yield steps.to_accept(series.experiment)


def _between(before: Entry, after: Entry) -> dict[str, str]:
    """The facts of the kind `changed`."""
    found = list(map(str, changes(before.result, after.result)))
    changed = some(found, 10) or "nothing that is recorded"
    return {"changes": changed, "before": before.when, "after": after.when}


def _not_compared(entry: Entry) -> Iterator[Finding]:
    for (_, machine), point in entry.points.items():
        if not point.comparison:
            yield unchecked("speed", "first", machine=machine) if machine else _FIRST
    if not any(
        machine and p.reading.seconds > _INSTANT for (_, machine), p in entry.points.items()
    ):
        yield unchecked("speed", "untimed")


def _caveats(findings: Sequence[Finding]) -> set[str]:
    return {each.kind for each in findings if each.level is not Level.FAULT}
