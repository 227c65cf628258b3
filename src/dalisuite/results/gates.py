"""The gates that a run must pass. docs/verdict.md lists them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dalisuite.files import file_sha256
from dalisuite.plan import Run
from dalisuite.results.outcome import Outcome, read_outcome


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    reasons: tuple[str, ...]

    @property
    def run(self) -> Run:
        return self.outcome.run

    @property
    def passed(self) -> bool:
        return not self.reasons

    @property
    def reason(self) -> str:
        return "; ".join(self.reasons)


def judge(results: Path, run: Run) -> Verdict:
    outcome = read_outcome(results, run)
    # The figures of an absent or stale run say nothing about this config.
    reasons = list(_finished(outcome)) or list(_fresh(outcome))
    if not reasons:
        for gate in (_logs_whole, _complete, _finite, _scored_all, _audit, _backend, _floor):
            reasons += gate(outcome)
    return Verdict(outcome, tuple(reasons))


def _finished(outcome: Outcome) -> Iterator[str]:
    if outcome.record is not None:
        return
    crash, log = outcome.folder / "crash.txt", f"logs/train/{outcome.run.name}.log"
    if (outcome.folder / "run.json").exists():
        yield "damaged: run.json cannot be read"
    elif crash.exists():
        yield f"crashed: {crash.read_text(errors='replace')} (see {log})"
    elif (outcome.folder / "unfinished.json").exists():
        yield f"crashed: the job ended before it finished (see {log})"
    elif None in outcome.manifests.values():
        yield f"missing: its data is not packed (see logs/pack/{outcome.run.dataset}.log)"
    else:
        yield "missing: there is no run.json"


def _fresh(outcome: Outcome) -> Iterator[str]:
    assert outcome.record
    run, hashes = outcome.run, outcome.record["hashes"]
    changed = [name for name, digest in run.hashes.items() if hashes.get(name) != digest]
    packed = {
        split: (manifest or {}).get("sha256") for split, manifest in outcome.manifests.items()
    }
    source = (outcome.manifests["test"] or {}).get("origin", {}).get("fingerprint")
    if hashes.get("data") != packed or source != run.source:
        changed.append("data")
    if outcome.record["seed"] != run.seed:
        changed.append("seed")
    if changed:
        yield f"stale: made with other {', '.join(changed)}"


def _logs_whole(outcome: Outcome) -> Iterator[str]:
    assert outcome.record
    written = outcome.record["event_files"]
    found = {str(file.relative_to(outcome.folder)): file for file in outcome.logs.files}
    for name in sorted(written.keys() | found.keys()):
        # A tail that a kill cut off is no damage, so long as the run ended with it that way.
        if name not in found:
            yield f"logs: the event file {name} is missing"
        elif name not in written:
            yield f"logs: the event file {name} is not from this run"
        elif damage := [
            d for d in outcome.logs.damage if d.file == found[name] and not d.is_cut_tail
        ]:
            yield f"logs: {name} is damaged at offset {damage[0].offset}"
        elif file_sha256(found[name]) != written[name]:
            yield f"logs: {name} changed after the run"


def _complete(outcome: Outcome) -> Iterator[str]:
    for split in outcome.run.splits:
        for metric in ("accuracy", "loss"):
            last = max(outcome.curve(split, metric), default=None)
            if last != outcome.planned_steps:
                ends = "is not in the logs" if last is None else f"ends at step {last}"
                yield f"incomplete: {split} {metric} {ends}, of {outcome.planned_steps} planned"
                return


def _finite(outcome: Outcome) -> Iterator[str]:
    for split in outcome.run.splits:
        for metric in ("loss", "accuracy"):
            for step, point in outcome.curve(split, metric).items():
                if not math.isfinite(point.value):
                    yield f"non-finite: {split} {metric} is {point.value} at step {step}"
                    return


def _scored_all(outcome: Outcome) -> Iterator[str]:
    scored, held = outcome.last("test", "samples") or 0, outcome.samples("test")
    # float32 counts exactly up to 2**24. Beyond that, the audit is the exact check.
    if not math.isclose(scored, held, rel_tol=0 if held <= 1 << 24 else 1e-5):
        yield f"samples: scored {scored:.0f} of {held} test samples"


def _audit(outcome: Outcome) -> Iterator[str]:
    assert outcome.record
    for row in outcome.audit_rows():
        if row.seen != row.expected or row.repeated:
            yield (
                f"audit: {row.split} epoch {row.epoch} saw {row.seen} of {row.expected} samples, "
                f"with {row.repeated} repeated"
            )
            break
    for split in outcome.run.splits:
        audit = outcome.record["audit"].get(split, {})
        if audit.get("problems"):
            yield f"audit: {split} {audit['problems'][0]}"
        elif not audit.get("compared"):
            yield f"audit: no {split} sample was compared with its record"


def _backend(outcome: Outcome) -> Iterator[str]:
    assert outcome.record
    asked = (outcome.run.settings["devices"], outcome.run.backend)
    used = (outcome.record["devices"], outcome.record["backend"])
    if used != asked:
        yield "backend: ran on {} {} device(s), not on {} {}".format(*used, *asked)


def _floor(outcome: Outcome) -> Iterator[str]:
    accuracy = outcome.last("test", "accuracy")
    if accuracy is not None and accuracy < outcome.run.min_accuracy:
        yield f"floor: test accuracy {accuracy:g} is under {outcome.run.min_accuracy:g}"
