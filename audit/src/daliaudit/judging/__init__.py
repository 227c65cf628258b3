"""From the evidence of all processes to findings. It needs NumPy, and neither DALI nor a GPU."""

import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from daliaudit.evidence import FORMAT_VERSION, Evidence, Failure, Pipeline, StandIn
from daliaudit.findings import AUDIT, Finding, Level, Site, known_kinds, unchecked
from daliaudit.judging import contents, coverage, graphs
from daliaudit.judging.loaders import Count, Loader, Splits, find_loaders

__all__ = ["Count", "Report", "early_faults", "judge"]

_OF_GRAPHS = (graphs.scale, graphs.preprocessing, graphs.random_test, graphs.class_folders)
_OF_SAMPLES = [coverage.shards, coverage.passes, contents.overlap, contents.labels]
_OF_SAMPLES += [contents.shuffle, contents.same_draws]


@dataclass(frozen=True)
class Report:
    findings: list[Finding]
    """Faults, then warnings."""
    unchecked: list[Finding]
    passes: list[Count]
    pipelines: int
    training: list[str]
    """The names of those that are for training."""
    has_failed: bool
    """Whether the audit itself has."""
    used_stand_in: bool

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level is Level.FAULT]

    def as_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}


def judge(
    evidence: Evidence,
    accept: Iterable[str] = (),
    splits: Splits | None = None,
    training: bool | None = None,
) -> Report:
    """`accept` makes those kinds warnings. The others tell what a loader is for, if it is known."""
    loaders = find_loaders(evidence, splits, training)
    found = [*_of_graphs(evidence, loaders), *(f for check in _OF_SAMPLES for f in check(loaders))]
    failures = evidence.of_kind(Failure)
    found += [unchecked(AUDIT, Site(), f"the audit itself failed: {f.error}") for f in failures]
    found = _tidied(found, known_kinds(accept))
    return Report(
        findings=[finding for finding in found if finding.level is not Level.UNCHECKED],
        unchecked=[finding for finding in found if finding.level is Level.UNCHECKED],
        passes=[epoch.count for loader in loaders for epoch in loader.epochs],
        pipelines=len({pipeline.name for pipeline in evidence.of_kind(Pipeline)}),
        training=[p.name for loader in loaders if loader.is_training for p in loader.pipelines],
        has_failed=bool(failures),
        used_stand_in=bool(evidence.of_kind(StandIn)),
    )


def early_faults(evidence: Evidence, accept: Iterable[str] = ()) -> list[Finding]:
    """Those that the graphs alone show, while the program may still run."""
    loaders = find_loaders(evidence, with_passes=False)
    found = _tidied(_of_graphs(evidence, loaders), known_kinds(accept))
    return [finding for finding in found if finding.level is Level.FAULT]


def _of_graphs(evidence: Evidence, loaders: list[Loader]) -> Iterator[Finding]:
    yield from evidence.of_kind(Finding)  # what a process could tell by itself
    for check in _OF_GRAPHS:
        yield from check(loaders)


def _tidied(found: Iterable[Finding], accepted: frozenset[str]) -> list[Finding]:
    """One of a kind for a line and its data, however many ranks and passes show it."""
    first: dict[tuple[object, ...], Finding] = {}
    for finding in sorted(found, key=_severity):
        is_unchecked = finding.level is Level.UNCHECKED
        if finding.level is Level.FAULT and finding.kind in accepted:
            finding = dataclasses.replace(finding, level=Level.WARNING)
        place = finding.file, finding.line, finding.data
        first.setdefault((finding.kind, *place, is_unchecked and finding.message), finding)
    return sorted(first.values(), key=lambda f: (_severity(f), f.file, f.line))


def _severity(finding: Finding) -> int:
    return list(Level).index(finding.level)
