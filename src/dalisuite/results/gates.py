"""The gates that a run must pass. docs/verdict.md lists them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dalisuite.common.digests import remembering
from dalisuite.common.text import some
from dalisuite.formats import runs
from dalisuite.formats.plans import Run, machine_changes
from dalisuite.results import doubts, packs, programs
from dalisuite.results.outcome import Outcome, read_outcome
from dalisuite.results.reasons import Doubt, Gate, Reason, as_cell, of_job


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    reasons: tuple[Reason, ...]
    warnings: tuple[Reason, ...] = ()
    is_current: bool = True
    """It has finished, and was made from what is wanted now."""
    is_faulty: bool = False
    """Its evidence is lost or wrong. A low score is no fault: training again would repeat it."""

    @property
    def run(self) -> Run:
        return self.outcome.run

    @property
    def passed(self) -> bool:
        return not self.reasons

    @property
    def reason(self) -> str:
        return as_cell(self.reasons)

    @property
    def needs_job(self) -> bool:
        return self.is_faulty or not self.is_current

    @property
    def unchecked(self) -> list[Gate]:
        return programs.unchecked(self.outcome) if self.run.is_program else []


def judge(results: Path, run: Run, is_copy: bool = False) -> Verdict:
    """A copy of a results folder may lack the records and the weights."""
    outcome = read_outcome(results, run)
    # The figures of an absent or stale run say nothing about this config.
    reasons = list(_finished(results, outcome)) or list(_fresh(outcome))
    reasons = reasons or ([] if is_copy else list(_reads_unchanged(results, outcome)))
    if reasons := reasons or ([] if is_copy else list(_data_whole(results, run))):
        return Verdict(outcome, (*reasons, *_image_built(results.parent, run)), is_current=False)
    evidence = (
        [_logs_whole] if run.is_program else [_logs_whole, _complete, _finite, _scored_all, _audit]
    )
    evidence += [_backend] if is_copy else [_backend, _weights]
    faults = [reason for gate in evidence for reason in gate(outcome)]
    judging = [*([programs.gates] if run.is_program else []), _surveyed, _floor]
    judging += [_scored_all] if run.is_program and outcome.curve("test", "samples") else []
    reasons = faults + [reason for gate in judging for reason in gate(outcome)]
    warnings = doubts.warnings(outcome) if outcome.version > 1 else ()
    warnings += (*programs.warnings(outcome), *of_job(outcome.record), *_machine(outcome))
    return Verdict(outcome, tuple(reasons), warnings, is_faulty=bool(faults))


def _finished(results: Path, outcome: Outcome) -> Iterator[Reason]:
    if outcome.record is not None:
        return
    folder, run = outcome.folder, outcome.run
    logs = f"trials/{results.name}" if results.parent.name == "trials" else "train"
    see, previous = f"logs/{logs}/{run.name}.log", runs.previous_folder(folder)
    if runs.has_finished(previous):
        see += f"; the last finished run is in {previous.relative_to(results.parent)}"
    if (folder / runs.RECORD).exists():
        yield Reason(Gate.DAMAGED, "run.json cannot be read")
    elif crash := runs.read_crash(folder):
        yield Reason(Gate.CRASHED, crash[1], see, crash[0])
    elif (folder / runs.UNFINISHED).exists():
        yield Reason(Gate.CRASHED, "the job ended before it finished", see)
    elif None in outcome.manifests.values():
        yield Reason(Gate.MISSING, "its data is not packed", f"logs/pack/{run.dataset}.log")
    elif run.hashes.get("pretrained") == runs.NOT_FETCHED:
        yield Reason(Gate.MISSING, "its pretrained weights were not fetched", "logs/weights/")
    else:
        yield Reason(Gate.MISSING, "there is no run.json")


def _image_built(working: Path, run: Run) -> Iterator[Reason]:
    image = f"*-{run.hashes['image'][:12]}"
    if not any(working.glob(f"resources/images/{image}.json")):
        for log in working.glob(f"logs/image/{image}.log"):
            yield Reason(Gate.MISSING, "its image was not built", f"logs/image/{log.name}")


def _fresh(outcome: Outcome) -> Iterator[Reason]:
    assert outcome.record
    run, manifests = outcome.run, {s: m for s, m in outcome.manifests.items() if m}
    if len(manifests) < len(run.splits):
        yield Reason(Gate.MISSING, "its data is not packed", f"logs/pack/{run.dataset}.log")
        return
    wanted = runs.identity(run.hashes, manifests, run.seed, run.backend)
    changed = runs.differences(outcome.record, wanted)
    if any(m.get("origin", {}).get("fingerprint") != run.source for m in manifests.values()):
        changed.append("data")
    if changed:
        yield Reason(Gate.STALE, f"made with other {', '.join(dict.fromkeys(changed))}")


def _reads_unchanged(results: Path, outcome: Outcome) -> Iterator[Reason]:
    place = results.absolute()
    working = place.parents[2] if place.parent.name == "trials" else place.parent
    if read := (outcome.record or {}).get("read_files"):
        with remembering() as sha256:
            changed = runs.changed_reads(read, working, sha256)
        if changed:
            yield Reason(Gate.STALE, f"made with other content of {some(changed, 3)}")


def _data_whole(results: Path, run: Run) -> Iterator[Reason]:
    faults = (packs.fault(results / folder, run.source) for folder in run.splits.values())
    if fault := next(filter(None, faults), None):
        yield Reason(Gate.DATA, f"{fault}")


def _weights(outcome: Outcome) -> Iterator[Reason]:
    assert outcome.record
    with remembering() as sha256:
        lost = runs.lost_weights(outcome.folder, outcome.record, sha256)
    if lost:
        yield Reason(Gate.WEIGHTS, f"{lost[0]} is missing, cut off or changed")


def _machine(outcome: Outcome) -> Iterator[Reason]:
    made_from = (outcome.record or {}).get("made", {}).get("from")
    if moves := machine_changes(made_from, outcome.run.machine):
        yield Reason(Doubt.MACHINE, f"this run was kept, and is not of this machine ({moves})")


def _surveyed(outcome: Outcome) -> Iterator[Reason]:
    if outcome.survey is None and outcome.version > 1:
        yield Reason(
            Gate.MISSING, f"data/{outcome.run.dataset}/survey.json, which the warnings need"
        )


def _logs_whole(outcome: Outcome) -> Iterator[Reason]:
    assert outcome.record
    changes = runs.changed_logs(outcome.folder, outcome.record)
    for damage in reversed(outcome.logs.damage):
        name = str(damage.file.relative_to(outcome.folder))
        # A tail that a kill cut off is no damage, so long as the run ended with it that way.
        if name in outcome.record["event_files"] and not damage.is_cut_tail:
            changes[name] = f"is damaged at offset {damage.offset}"
    for name in sorted(changes):
        yield Reason(Gate.LOGS, f"the event file {name} {changes[name]}")


def _complete(outcome: Outcome) -> Iterator[Reason]:
    for split in outcome.run.splits:
        for metric in ("accuracy", "loss"):
            last = max(outcome.curve(split, metric), default=None)
            if last != outcome.planned_steps:
                ends = "is not in the logs" if last is None else f"ends at step {last}"
                yield Reason(
                    Gate.INCOMPLETE, f"{split} {metric} {ends}, of {outcome.planned_steps} planned"
                )
                return


def _finite(outcome: Outcome) -> Iterator[Reason]:
    for split in outcome.run.splits:
        for metric in ("loss", "accuracy"):
            for step, point in outcome.curve(split, metric).items():
                if not math.isfinite(point.value):
                    yield Reason(
                        Gate.NON_FINITE, f"{split} {metric} is {point.value} at step {step}"
                    )
                    return


def _scored_all(outcome: Outcome) -> Iterator[Reason]:
    scored, held = outcome.last("test", "samples") or 0, outcome.samples("test")
    # float32 counts exactly up to 2**24. Beyond that, the audit is the exact check.
    if not math.isclose(scored, held, rel_tol=0 if held <= 1 << 24 else 1e-5):
        yield Reason(Gate.SAMPLES, f"scored {scored:.0f} of {held} test samples")


def _audit(outcome: Outcome) -> Iterator[Reason]:
    assert outcome.record
    for row in outcome.audit_rows():
        if row.seen != row.expected or row.repeated:
            yield Reason(
                Gate.AUDIT,
                f"{row.split} epoch {row.epoch} saw {row.seen} of {row.expected} samples, "
                f"with {row.repeated} repeated",
            )
            break
    for split in outcome.run.splits:
        audit = outcome.record["audit"].get(split, {})
        if audit.get("problems"):
            yield Reason(Gate.AUDIT, f"{split} {audit['problems'][0]}")
        elif not audit.get("compared"):
            yield Reason(Gate.AUDIT, f"no {split} sample was compared with its record")


def _backend(outcome: Outcome) -> Iterator[Reason]:
    assert outcome.record
    asked = (outcome.run.settings["devices"], outcome.run.backend)
    used = (outcome.record["devices"], outcome.record["backend"])
    if used != asked:
        yield Reason(Gate.BACKEND, "ran on {} {} device(s), not on {} {}".format(*used, *asked))


def _floor(outcome: Outcome) -> Iterator[Reason]:
    accuracy = outcome.last("test", "accuracy")
    if accuracy is not None and accuracy < outcome.run.min_accuracy:
        yield Reason(
            Gate.FLOOR, f"test accuracy {accuracy:g} is under {outcome.run.min_accuracy:g}"
        )
    balanced, floor = outcome.score("test", "balanced_accuracy"), outcome.run.min_balanced_accuracy
    if balanced is not None and balanced < floor:
        yield Reason(Gate.FLOOR, f"balanced test accuracy {balanced:g} is under {floor:g}")
