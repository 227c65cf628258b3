"""Judge one run. A check is a function from its evidence to findings, and stands in a list here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dalisuite.checks import freshness, integrity, programs, scores, splits
from dalisuite.checks.evidence import Evidence, Finished, read_evidence
from dalisuite.formats.findings import Finding, Level
from dalisuite.formats.kinds import accepting, joined
from dalisuite.formats.plans import Run

Check = Callable[[Finished], Iterable[Finding]]

_OF_ANY_RUN: list[Check] = [
    scores.floor,
    lambda evidence: evidence.record.findings,
    freshness.machine,
]
_OF_A_DATA_SET: list[Check] = [
    scores.chance,
    splits.surveyed,
    splits.overlap,
    splits.untested,
    splits.twins,
    splits.shares,
    splits.shuffle,
    splits.from_packing,
]
_OF_A_TRAINER: list[Check] = [
    integrity.complete,
    integrity.finite,
    integrity.scored_all,
    integrity.audit,
]
_OF_A_PROGRAM: list[Check] = [scores.reported, scores.finite, programs.passes, programs.unseen]


@dataclass(frozen=True)
class Judgement:
    evidence: Evidence
    findings: Sequence[Finding]
    is_current: bool = True
    """It has finished, and was made from what is wanted now."""
    is_faulty: bool = False
    """Its evidence is lost or wrong. A low score is not: training again would repeat it."""

    @property
    def run(self) -> Run:
        return self.evidence.run

    def at(self, level: Level) -> list[Finding]:
        return [finding for finding in self.findings if finding.level is level]

    @property
    def passed(self) -> bool:
        return not self.at(Level.FAULT)

    @property
    def reason(self) -> str:
        return joined(self.at(Level.FAULT))

    @property
    def needs_job(self) -> bool:
        return self.is_faulty or not self.is_current


def judge(results: Path, run: Run, is_copy: bool = False) -> Judgement:
    """A copy of a results folder may lack the records and the weights."""
    evidence = read_evidence(results, run)
    # The figures of an absent or stale run say nothing about this config.
    if not isinstance(evidence, Finished):
        return _out_of_date(evidence, freshness.unfinished(evidence))
    if outdated := freshness.outdated(evidence, is_copy):
        return _out_of_date(evidence, outdated)
    of_damage: list[Check] = [integrity.logs, *([] if run.keys.is_program else _OF_A_TRAINER)]
    of_damage += [integrity.backend] if is_copy else [integrity.backend, integrity.weights]
    of_result = [*(_OF_A_PROGRAM if run.keys.is_program else []), *_OF_ANY_RUN]
    of_result += _OF_A_DATA_SET if run.keys.dataset else []
    damage = [finding for check in of_damage for finding in check(evidence)]
    found = [finding for check in of_result for finding in check(evidence)]
    return Judgement(evidence, damage + accepting(found, run.keys.accept), is_faulty=bool(damage))


def _out_of_date(evidence: Evidence, why: Finding) -> Judgement:
    return Judgement(evidence, [why, *freshness.unbuilt_image(evidence)], is_current=False)
