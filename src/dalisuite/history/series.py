"""Sort a history by experiment, and judge each night of each."""

from dataclasses import dataclass, field
from enum import StrEnum

from dalisuite.history.nights import History, Night
from dalisuite.history.tracks import Point, Track
from dalisuite.regressions.differences import changes
from dalisuite.regressions.readings import Key, Metric, readings_of
from dalisuite.regressions.results import Result, full_names

Status = StrEnum("Status", "PASS FAIL REGRESSED ACCEPTED")
_IDENTITY = ("settings.", "hashes.data.")


@dataclass(frozen=True, slots=True)
class Entry:
    place: int
    """Among the experiment's nights."""
    night: Night
    when: str
    result: Result
    status: Status
    points: dict[Key, Point]
    """One for each figure that it has. A night that failed is not judged, and has none."""
    owed: dict[Key, Point]
    """The last point of each figure that it should have, and lacks."""

    @property
    def passed(self) -> bool:
        return self.status in (Status.PASS, Status.ACCEPTED)


@dataclass
class Series:
    """The nights of one experiment."""

    machine_names: dict[str, str]
    entries: list[Entry] = field(default_factory=list)
    tracks: dict[Key, Track] = field(default_factory=dict)
    is_ended: bool = False
    """Then a night that lacks it does not miss it."""

    @property
    def experiment(self) -> str:
        return self.entries[-1].result.experiment

    def is_missed_by(self, night: Night) -> bool:
        """Only one that passes may be left out, and only by a `select` on the command line."""
        last = self.entries[-1]
        is_excused = last.passed and self.experiment in night.unselected
        return not (last.night is night or self.is_ended or is_excused)

    def last_trained(self, before: int | None = None) -> Entry | None:
        """The latest entry that did not fail."""
        earlier = reversed(self.entries[:before])
        return next((entry for entry in earlier if entry.status is not Status.FAIL), None)

    def add(self, night: Night, when: str, result: Result, is_accepted: bool) -> None:
        index, points = len(self.entries), dict[Key, Point]()
        self.is_ended = False
        if result.failed:
            self.entries.append(Entry(index, night, when, result, Status.FAIL, {}, {}))
            return
        for key, reading in readings_of(result, self.machine_names).items():
            if key in self.tracks:
                points[key] = self.tracks[key].add(index, reading)
            else:
                points[key] = Point(index, reading)
                self.tracks[key] = Track(points[key])
        is_timed = any(machine for _, machine in points)
        owed = {
            key: track.last
            for key, track in self.tracks.items()
            if key not in points and _is_owed(track.last, is_timed)
        }
        status = Status.PASS
        if owed or any(point.regression for point in points.values()):
            status = Status.ACCEPTED if is_accepted else Status.REGRESSED
        if is_accepted:
            self.accept()
            for key in owed:
                if not owed[key].regression:
                    del self.tracks[key]
        self.entries.append(Entry(index, night, when, result, status, points, owed))

    def accept(self) -> None:
        for track in self.tracks.values():
            if track.last.regression or track.last.is_implausible:
                track.accept()


def _is_owed(last: Point, is_timed: bool) -> bool:
    """Whether a night that lacks this figure is red. Another kind of machine has its own speed."""
    if last.regression or last.reading.metric is Metric.ACCURACY:
        return True
    return not is_timed and last.reading.seconds >= 1


def judge_history(history: History) -> list[Series]:
    series: dict[str, Series] = {}
    names = full_names(result for night in history.nights for result in night.results)
    for night, when in zip(history.nights, history.times, strict=True):
        for each in series.values() if night.is_start else ():
            each.tracks, each.is_ended = {}, True
        absent = series.keys() - {result.experiment for result in night.results}
        for result in night.results:
            if result.experiment not in series:
                gone = absent.intersection(series).difference(night.unselected)
                alike = [name for name in gone if _is_renamed(series[name], result)]
                known = series.pop(alike[0]) if len(alike) == 1 else Series(names)
                series[result.experiment] = known
            is_accepted = (night.name, result.experiment) in history.accepted
            series[result.experiment].add(night, when, result, is_accepted)
        for name in absent.intersection(series):
            if (night.name, name) in history.accepted:
                series[name].accept()
                series[name].is_ended = True
    return list(series.values())


def _is_renamed(series: Series, result: Result) -> bool:
    """It has the settings and the data of one that is gone."""
    found = changes(series.entries[-1].result, result)
    return not (series.is_ended or any(c.key.startswith(_IDENTITY) for c in found))
