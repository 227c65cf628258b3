"""Sort a history by experiment and kind of machine, and judge each night of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from dalisuite.history.levels import Finding, Metric, follow, reading_of
from dalisuite.history.nights import Acceptance, History, Night, Result

Status = StrEnum("Status", "PASS FAIL REGRESSED ACCEPTED")
_Runs = list[tuple[Night, Result]]
_Key = tuple[str, tuple[tuple[str, str], ...]]


@dataclass(frozen=True)
class Entry:
    night: Night
    result: Result
    findings: list[Finding]
    """One for each figure that it has. A night that failed is not judged, and has none."""
    status: Status

    @property
    def passed(self) -> bool:
        return self.status in (Status.PASS, Status.ACCEPTED)


@dataclass(frozen=True)
class Series:
    """One experiment on one kind of machine."""

    experiment: str
    machine: dict[str, str]
    entries: list[Entry]

    def last_trained(self, before: int | None = None) -> Entry | None:
        """The latest entry that did not fail."""
        return next((e for e in self.entries[:before][::-1] if not e.result.failed), None)


def judge_history(history: History) -> list[Series]:
    groups: dict[_Key, _Runs] = {}
    for night in history.nights:
        for result in night.results:
            key = _key(groups, night, result)
            if key not in groups:  # it takes over the crashes from before any machine was known
                groups[key] = groups.pop((result.experiment, ()), [])
            groups[key].append((night, result))
    return [
        Series(experiment, dict(machine), list(_entries(runs, history.accepted)))
        for (experiment, machine), runs in groups.items()
    ]


def _key(groups: dict[_Key, _Runs], night: Night, result: Result) -> _Key:
    """A crash records no machine. It goes with that host's last night, or else with the last."""
    known = [key for key in groups if key[0] == result.experiment]
    if result.machine or not known:
        return result.experiment, tuple(sorted(result.machine.items()))
    return max(known, key=lambda key: max((n.host == night.host, n.at) for n, _ in groups[key]))


def _entries(runs: _Runs, accepted: frozenset[Acceptance]) -> Iterator[Entry]:
    agreed = {i for i, (n, r) in enumerate(runs) if Acceptance(n.name, r.experiment) in accepted}
    findings: list[list[Finding]] = [[] for _ in runs]
    for metric in Metric:
        readings = [reading_of(i, r, metric) for i, (_, r) in enumerate(runs) if not r.failed]
        for finding in follow(list(filter(None, readings)), agreed):
            findings[finding.reading.night].append(finding)
    for index, (night, result) in enumerate(runs):
        status = Status.FAIL if result.failed else Status.PASS
        if any(finding.regression for finding in findings[index]):
            status = Status.ACCEPTED if index in agreed else Status.REGRESSED
        yield Entry(night, result, findings[index], status)


def unaccepted(series: Sequence[Series]) -> list[tuple[Series, Entry]]:
    """The regressions that stand, on any kind of machine."""
    latest = [(each, each.last_trained()) for each in series]
    return [(each, entry) for each, entry in latest if entry and not entry.passed]
