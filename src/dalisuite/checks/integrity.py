"""Whether a run's evidence is whole, and shows that it did what was planned."""

import itertools
import math
from collections.abc import Iterator, Mapping

from dalisuite.checks.event_logs import Point
from dalisuite.checks.evidence import Finished
from dalisuite.common.digests import remembering
from dalisuite.formats import runs
from dalisuite.formats.findings import Finding, fault


def weights(evidence: Finished) -> Iterator[Finding]:
    with remembering() as sha256:
        lost = runs.lost_weights(evidence.folder, evidence.record, sha256)
    if lost:
        yield fault("weights", "lost", name=lost[0])


def logs(evidence: Finished) -> Iterator[Finding]:
    changes = runs.changed_logs(evidence.folder, evidence.record)
    found = {name: fault("logs", change, name=name) for name, change in changes.items()}
    for damage in reversed(evidence.logs.damage):
        name = str(damage.file.relative_to(evidence.folder))
        # A tail that a kill cut off is no damage, so long as the run ended with it that way.
        if name in evidence.record.event_files and not damage.is_cut_tail:
            found[name] = fault("logs", "damaged", name=name, offset=damage.offset)
    return (found[name] for name in sorted(found))


def complete(evidence: Finished) -> Iterator[Finding]:
    planned = evidence.planned_steps
    for split, metric in itertools.product(evidence.run.splits, ("accuracy", "loss")):
        last = max(evidence.curve(split, metric), default=None)
        if last != planned:
            case = "absent" if last is None else "short"
            yield fault("incomplete", case, split=split, metric=metric, step=last, planned=planned)
            return


def finite(evidence: Finished) -> Iterator[Finding]:
    names = itertools.product(evidence.run.splits, ("loss", "accuracy"))
    return first_non_finite({" ".join(name): evidence.curve(*name) for name in names})


def first_non_finite(curves: Mapping[str, Mapping[int, Point]]) -> Iterator[Finding]:
    for name, curve in curves.items():
        for step, point in curve.items():
            if not math.isfinite(point.value):
                yield fault("non-finite", "value", curve=name, value=str(point.value), step=step)
                return


def scored_all(evidence: Finished) -> Iterator[Finding]:
    scored, held = evidence.last("test", "samples") or 0, evidence.samples("test")
    # float32 counts exactly up to 2**24. Beyond that, the audit is the exact check.
    if held and not math.isclose(scored, held, rel_tol=0 if held <= 1 << 24 else 1e-5):
        yield fault("samples", "count", scored=scored, held=held)


def audit(evidence: Finished) -> Iterator[Finding]:
    for row in evidence.audit_rows():
        if row.seen != row.expected or row.repeated:
            yield fault("audit", "epoch", **row._asdict())
            break
    for split in evidence.run.splits:
        audited = evidence.record.audit.get(split, runs.SplitAudit())
        if audited.problems:
            yield fault("audit", "content", split=split, problem=audited.problems[0])
        elif not audited.compared:
            yield fault("audit", "nothing", split=split)


def backend(evidence: Finished) -> Iterator[Finding]:
    run, record = evidence.run, evidence.record
    if (record.devices, record.backend) != (run.keys.devices, run.backend):
        yield fault(
            "backend",
            "other",
            devices=record.devices,
            backend=record.backend,
            asked=run.keys.devices,
            asked_backend=run.backend,
        )
