"""The verdict on one night, for the terminal and for CI."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dalisuite.common.text import printable, some
from dalisuite.history.events import causes, figure
from dalisuite.history.levels import Metric
from dalisuite.history.nights import Night
from dalisuite.history.series import Entry, Series, Status, unaccepted
from dalisuite.results import exports

_COLUMNS = {
    Metric.ACCURACY: ("test_accuracy", "baseline", "limit"),
    Metric.SPEED: ("images_per_s", "baseline_per_s"),
}
COLUMNS = ("experiment", *_COLUMNS[Metric.ACCURACY], *_COLUMNS[Metric.SPEED], "status")


@dataclass(frozen=True)
class Line:
    """One experiment on one kind of machine."""

    entry: Entry
    faults: list[str]
    notes: list[str]

    @property
    def row(self) -> dict[str, str]:
        row = dict.fromkeys(COLUMNS, "")
        for finding in self.entry.findings:
            metric, values = finding.reading.metric, [finding.reading.mean]
            if finding.baseline is not None:
                values += [finding.baseline, finding.limit]
            row |= zip(_COLUMNS[metric], (figure(metric, v) for v in values), strict=False)
        return row | {"experiment": self.entry.result.experiment, "status": str(self.entry.status)}


@dataclass(frozen=True)
class Summary:
    night: Night
    lines: list[Line]

    @property
    def passed(self) -> bool:
        return not self.night.problem and all(line.entry.passed for line in self.lines)

    @property
    def headline(self) -> str:
        names = {line.entry.result.experiment for line in self.lines}
        red = {line.entry.result.experiment for line in self.lines if not line.entry.passed}
        counts = f"{len(names - red)} of {len(names)} experiments pass on {self.night.date}"
        problem = ", and the workflow failed" if self.night.problem else ""
        return f"{'PASS' if self.passed else 'FAIL'}: {counts}{problem}"

    @property
    def rows(self) -> list[dict[str, str]]:
        return [line.row for line in self.lines]

    @property
    def remarks(self) -> list[str]:
        """One for each text, however many experiments share it."""
        names: dict[str, list[str]] = {}
        for line in sorted(self.lines, key=lambda line: line.entry.passed):
            for text in (*line.faults, *line.notes):
                names.setdefault(text, []).append(line.entry.result.experiment)
        shared = [f"{', '.join(sharing)}: {text}" for text, sharing in names.items()]
        red = {row["experiment"] for row in self.rows if row["status"] == Status.REGRESSED}
        accept = f"To accept a regression: dalisuite nightly --accept {shlex.join(sorted(red))}"
        return [*filter(None, [self.night.problem, *shared, accept if red else ""])]


def summarise(series: Sequence[Series], night: Night) -> Summary:
    lines = [
        Line(entry, list(_faults(each, index)), list(_notes(series, entry)))
        for each in series
        for index, entry in enumerate(each.entries)
        if entry.night.name == night.name
    ]
    return Summary(night, lines)


def machine_name(series: Series) -> str:
    facts = series.machine
    gpu = facts.get("accelerator") if facts.get("backend") != "cpu" else None
    processor = facts and f"{facts.get('cores', '?')} cores of {facts.get('processor', 'unknown')}"
    return " and ".join(filter(None, [gpu, processor or None])) or "an unknown machine"


def _faults(series: Series, index: int) -> Iterator[str]:
    for event in () if series.entries[index].passed else causes(series, index):
        yield event.text
        if event.before:
            changed = some(list(map(str, event.changes)), 10) or "nothing that is recorded"
            yield f"changed from {event.before.night.date} to {event.entry.night.date}: {changed}"
        if event.bisect:
            yield f"to find the release: {event.bisect}"


def _notes(series: Sequence[Series], entry: Entry) -> Iterator[str]:
    if new := [f.reading.metric for f in entry.findings if f.baseline is None]:
        yield f"{' and '.join(new)} not compared: this is the first night on this kind of machine"
    for other, red in unaccepted(series):
        if other.experiment == entry.result.experiment and red.night.name != entry.night.name:
            yield f"the regression of {red.night.date} on {machine_name(other)} still stands"


def terminal(summary: Summary) -> str:
    table = exports.aligned(COLUMNS, summary.rows)
    return "\n".join([table, *map(printable, summary.remarks), summary.headline])


def markdown(summary: Summary) -> str:
    return exports.markdown_page(summary.headline, COLUMNS, summary.rows, summary.remarks)


def junit(summary: Summary) -> str:
    cases = [
        exports.Case(line.entry.result.experiment, "nightly", "; ".join(line.faults), line.notes)
        for line in summary.lines
    ]
    if summary.night.problem:
        cases.append(exports.Case("workflow", "ends well", summary.night.problem))
    return exports.junit_page(cases)
