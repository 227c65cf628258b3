"""What daliaudit saw of a program, and what stays unchecked. See docs/programs.md."""

from collections.abc import Iterator
from dataclasses import replace

from dalisuite.checks import integrity
from dalisuite.checks.evidence import Finished
from dalisuite.formats.findings import Finding, Level, fault, unchecked
from dalisuite.formats.watched import Pass

_LOGGED_DECIMALS = 6
_NEVER_TESTED = (
    "it reports a test score, but reads the training split and never the test split; score "
    "that split, or set `accuracy_tag: null`"
)


def unseen(evidence: Finished) -> Iterator[Finding]:
    keys, watched = evidence.run.keys, evidence.record.watched
    whole = [each for each in watched.passes if each.is_whole]
    uses = {each.training for each in whole}
    if uses in (set(), {False}) or (keys.has_accuracy and uses == {True}):
        yield unchecked("audit")
    if {each.devices for each in whole} != {keys.devices}:
        yield unchecked("backend")
    yield from _complete(evidence)
    if evidence.curve("test", "samples") and evidence.samples("test"):
        yield from integrity.scored_all(evidence)
    elif keys.has_accuracy:
        yield unchecked("samples")
    if evidence.record.stand_in:
        yield unchecked("gpu")


def _complete(evidence: Finished) -> Iterator[Finding]:
    plans = [curve for curve in evidence.curves_named("train/planned_steps").values() if curve]
    if not plans or not evidence.run.keys.accuracy_tag or evidence.run.keys.accuracy_pattern:
        yield unchecked("incomplete")
        return
    planned, last = round(plans[0][max(plans[0])].value), evidence.last_step
    if last is not None and last < planned:
        yield fault(
            "incomplete", "short", split="test", metric="accuracy", step=last, planned=planned
        )


def passes(evidence: Finished) -> Iterator[Finding]:
    watched = evidence.record.watched
    for finding in watched.findings:
        is_padding = finding.kind == "padding" and finding.level is Level.WARNING
        split = finding.facts.get("split")
        of_its_split = [each for each in watched.passes if each.split == split]
        padded = [each for each in of_its_split if each.is_whole and each.repeated]
        if is_padding and padded:
            yield from _padding(evidence, finding, padded[-1])
        else:
            yield finding
    if watched.reads_only_training and evidence.run.keys.has_accuracy:
        yield fault("overlap", text=_NEVER_TESTED)


def _padding(evidence: Finished, finding: Finding, padded: Pass) -> Iterator[Finding]:
    """It stays a warning where the row's score does not rest on that pass."""
    split = "validation" if padded.split == "validation" else "test"
    if evidence.last(split, "samples") == padded.expected:
        return
    passes = evidence.record.watched.passes
    evaluated = {each.split for each in passes if each.training is False} - {"validation"}
    is_scored = padded.split == "test" or evaluated == {padded.split}
    if not is_scored or evidence.test_accuracy is None:
        yield finding
    elif not _shows_no_copies(evidence, padded):
        counts = {"copies": padded.repeated, "held": padded.expected}
        scored = fault("padding", "scored", split=padded.split, **counts)
        yield replace(scored, file=finding.file, line=finding.line)


def _shows_no_copies(evidence: Finished, padded: Pass) -> bool:
    """For example, 0.935 is 29 of 31, and no share of 40. Copies change no score of 0 or 1."""
    curve = evidence.curve("test", "accuracy")
    scores = [round(point.value, _LOGGED_DECIMALS) for point in curve.values()]
    scores = [score for score in scores if 0 <= score <= 1]
    decimals = _LOGGED_DECIMALS
    if evidence.run.keys.accuracy_pattern:
        decimals = max(len(f"{score:f}".rstrip("0")) - 2 for score in scores)

    def is_share(score: float, count: int) -> bool:
        return abs(round(score * count) / count - score) <= 0.5 * 10**-decimals + 2e-7

    held, delivered, last = padded.expected, padded.expected + padded.repeated, scores[-1]
    tells_apart = any(is_share(score, held) and not is_share(score, delivered) for score in scores)
    return last in (0, 1) or (is_share(last, held) and tells_apart)
