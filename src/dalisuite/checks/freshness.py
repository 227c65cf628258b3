"""Whether a run has finished, and was made from what is wanted now."""

from collections.abc import Iterator
from pathlib import Path

from dalisuite.checks import packs
from dalisuite.checks.evidence import Evidence, Finished
from dalisuite.common.digests import remembering
from dalisuite.formats import runs
from dalisuite.formats.findings import Finding, fault, unchecked


def unfinished(evidence: Evidence) -> Finding:
    results, folder, run = evidence.results, evidence.folder, evidence.run
    logs = f"trials/{results.name}" if results.parent.name == "trials" else "train"
    see, previous = f"logs/{logs}/{run.name}.log", runs.previous_folder(folder)
    if runs.has_finished(previous):
        see += f"; the last finished run is in {previous.relative_to(results.parent)}"
    if (folder / runs.RECORD).exists():
        return fault("damaged", "record")
    if crash := runs.read_crash(folder):
        cause, text = crash
        kind = "timeout" if cause is runs.Cause.TIMEOUT else "crashed"
        return fault(kind, text=text, cause=cause.value, see=see)
    if (folder / runs.UNFINISHED).exists():
        return fault("crashed", "killed", see=see)
    if run.hashes.get("pretrained") == runs.NOT_FETCHED:
        return _unpacked(evidence) or fault("missing", "weights", see="logs/weights/")
    return _unpacked(evidence) or fault("missing", "record")


def outdated(evidence: Finished, is_copy: bool) -> Finding | None:
    found = _unpacked(evidence) or _made_otherwise(evidence)
    if not found and "machine" not in evidence.run.keys.accept:
        found = _other_machine(evidence)
    if found or is_copy:
        return found
    return _read_other_files(evidence) or _damaged_data(evidence)


def unbuilt_image(evidence: Evidence) -> Iterator[Finding]:
    working, image = evidence.results.parent, f"*-{evidence.run.hashes['image'][:12]}"
    if not any(working.glob(f"resources/images/{image}.json")):
        for log in working.glob(f"logs/image/{image}.log"):
            yield fault("missing", "image", see=f"logs/image/{log.name}")


def machine(evidence: Finished) -> Iterator[Finding]:
    """Of a run that is current all the same."""
    if accepted := _other_machine(evidence):
        yield accepted
    if runs.is_of_cluster(evidence.record, evidence.run.machine):
        yield unchecked("machine", "cluster", host=evidence.record.machine["host"])


def _other_machine(evidence: Finished) -> Finding | None:
    changes = runs.machine_changes(evidence.record, evidence.run.machine)
    return fault("machine", "run", changes=changes) if changes else None


def _unpacked(evidence: Evidence) -> Finding | None:
    if evidence.manifests.keys() == evidence.run.splits.keys():
        return None
    return fault("missing", "data", see=f"logs/pack/{evidence.run.keys.dataset}.log")


def _made_otherwise(evidence: Finished) -> Finding | None:
    run, manifests = evidence.run, evidence.manifests
    wanted = runs.identity(run.hashes, manifests, run.seed, run.backend)
    changes = runs.differences(evidence.record, wanted)
    sources = {manifest.origin.get("fingerprint") for manifest in manifests.values()}
    if sources - {run.source} and "data" not in changes:
        changes.append("data")
    return fault("stale", "made", changes=changes) if changes else None


def _read_other_files(evidence: Finished) -> Finding | None:
    with remembering() as sha256:
        working = _working_folder(evidence.results.absolute())
        changed = runs.changed_reads(evidence.record.read_files, working, sha256)
    return fault("stale", "read", files=changed) if changed else None


def _working_folder(results: Path) -> Path:
    return results.parents[2] if results.parent.name == "trials" else results.parent


def _damaged_data(evidence: Evidence) -> Finding | None:
    for folder in evidence.run.splits.values():
        if text := packs.fault(evidence.results / folder, evidence.run.source):
            return fault("data", text=text)
    return None
