"""The nights on which something happened to an experiment, each in a sentence."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from dalisuite.history.changes import Change, bisect_command, changes
from dalisuite.history.levels import Finding, Metric, Move, Shift
from dalisuite.history.series import Entry, Series, Status


@dataclass(frozen=True)
class Event:
    entry: Entry
    text: str
    is_bad: bool
    metric: Metric | None = None
    """None for a failure, which concerns both."""
    before: Entry | None = None
    """The last night before it began."""
    changes: tuple[Change, ...] = ()
    bisect: str | None = None


def figure(metric: Metric, value: float) -> str:
    return f"{value:.4f}" if metric is Metric.ACCURACY else f"{math.exp(value):.0f}"


def events(series: Series) -> Iterator[Event]:
    """A failure or a regression that goes on is one event."""
    for index, entry in enumerate(series.entries):
        last = series.entries[index - 1] if index else None
        has_failed = last is not None and last.result.failed
        if entry.result.failed and not (last and has_failed and _gates(last) == _gates(entry)):
            yield _failure(series, index)
        elif has_failed and not entry.result.failed:
            yield _event(entry, "its runs pass again", False, None, last)
        for finding in entry.findings:
            if finding.shift:
                yield _shift(series, finding, finding.shift)
            if finding.regression and entry.status is Status.ACCEPTED:
                metric = finding.reading.metric
                text = f"{metric} of {figure(metric, finding.reading.mean)} was accepted"
                yield Event(entry, text, False, metric)


def causes(series: Series, index: int) -> list[Event]:
    """Why a night is red, even if that began on an earlier one."""
    entry = series.entries[index]
    if entry.result.failed:
        return [_failure(series, index)]
    return [_shift(series, f, f.regression) for f in entry.findings if f.regression]


def _gates(entry: Entry) -> set[str]:
    return {score.reason.partition(":")[0] for score in entry.result.scores} - {""}


def _failure(series: Series, index: int) -> Event:
    entry = series.entries[index]
    first, *others = (score for score in entry.result.scores if score.reason)
    who = f"seed {first.seed} and {len(others)} more fail" if others else f"seed {first.seed} fails"
    return _event(entry, f"{who}: {first.reason}", True, None, series.last_trained(index))


def _shift(series: Series, finding: Finding, shift: Shift) -> Event:
    metric = finding.reading.metric
    before, seen = series.entries[shift.before], series.entries[shift.seen]
    assert finding.baseline is not None
    now, usual = figure(metric, finding.reading.mean), figure(metric, finding.baseline)
    unit = " images/s" if metric is Metric.SPEED else ""
    how = {
        Move.STEP: f"it fell in a step on {seen.night.date}",
        Move.DRIFT: f"it drifted down after {before.night.date}",
        Move.RISE: "it has risen, and this is the new baseline",
        Move.MENDED: "it is mended",
    }[shift.move]
    text = f"{metric} is {now}{unit}, against a baseline of {usual}: {how}"
    return _event(seen, text, shift.move in (Move.STEP, Move.DRIFT), metric, before)


def _event(
    entry: Entry, text: str, is_bad: bool, metric: Metric | None, before: Entry | None
) -> Event:
    found = changes(before.result, entry.result) if before else []
    command = bisect_command(found, entry.night, entry.result) if is_bad else None
    return Event(entry, text, is_bad, metric, before, tuple(found), command)
