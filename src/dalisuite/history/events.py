"""The nights on which something happened to an experiment."""

from collections.abc import Iterator
from dataclasses import dataclass

from dalisuite.formats.kinds import sentence
from dalisuite.history.series import Entry, Series, Status
from dalisuite.history.tracks import Move, Point, Shift
from dalisuite.regressions.differences import Change, changes

_TEXTS = {
    Move.STEP: "it fell in a step",
    Move.DRIFT: "it drifted down",
    Move.RISE: "it has risen, and this is the new baseline",
    Move.MENDED: "it is mended",
}


@dataclass(frozen=True)
class Event:
    entry: Entry
    text: str
    before: Entry | None = None
    """The last night before it began."""
    cause: str = ""
    """Of a bad one: `failure`, `step` or `drift`."""

    @property
    def changes(self) -> list[Change]:
        return changes(self.before.result, self.entry.result) if self.before else []


def events(series: Series) -> Iterator[Event]:
    """A failure or a regression that goes on is one event."""
    faults_before = set[str]()
    for entry in series.entries:
        faults = {fault.kind for score in entry.result.scores for fault in score.faults}
        if faults and faults != faults_before:
            yield _failure(series, entry)
        elif faults_before and not faults:
            yield Event(entry, "its runs pass again", series.entries[entry.place - 1])
        for point in entry.points.values():
            if point.shift:
                yield _shift(series, point, point.shift)
        if entry.status is Status.ACCEPTED:
            yield Event(entry, "this night was accepted as the baseline")
        faults_before = faults


def causes(series: Series) -> list[Event]:
    """Why its last night is red, even if that began on an earlier one."""
    entry = series.entries[-1]
    if entry.status is Status.FAIL:
        return [_failure(series, entry)]
    points = (entry.points | entry.owed).values()
    return [_shift(series, point, point.regression) for point in points if point.regression]


def _failure(series: Series, entry: Entry) -> Event:
    first, *others = (score for score in entry.result.scores if score.faults)
    who = f"seed {first.seed} and {len(others)} more fail" if others else f"seed {first.seed} fails"
    text = f"{who}: {sentence(first.faults[0])}"
    return Event(entry, text, series.last_trained(entry.place), "failure")


def _shift(series: Series, point: Point, shift: Shift) -> Event:
    text = f"{point.comparison}: {_TEXTS[shift.move]}"
    cause = shift.move.name.lower() if point.regression else ""
    return Event(series.entries[shift.seen], text, series.entries[shift.before], cause)
