"""Decide whether a run is done, resumes or starts clean, and mark how it ended."""

import fcntl
import json
import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any

from dalisuite.common.files import file_sha256, value_sha256, write_json
from dalisuite.errors import InputError
from dalisuite.formats import runs, saved_model
from dalisuite.formats.plans import is_program
from dalisuite.formats.records import read_manifest
from dalisuite.jobs import notes
from dalisuite.jobs.job import Job
from dalisuite.jobs.reads import read_files


def identity(job: Job) -> runs.Identity:
    manifests = {split: vars(read_manifest(folder)) for split, folder in job.splits.items()}
    return runs.identity(job.hashes, manifests, job.seed, job.backend)


def begin(job: Job, wanted: runs.Identity) -> bool:
    """Get the folder ready, and say whether there is anything to train."""
    _wait_for_turn(job)
    folder, previous = job.folder, runs.previous_folder(job.folder)
    again = (folder / runs.AGAIN).exists()
    if not again and not _holds(folder, wanted) and _holds(previous, wanted):
        _exchange(folder, previous)  # a setting was changed, and changed back
    if not again and _holds(folder, wanted):
        print(f"{job.name}: keeping the finished run, which is of this very job", flush=True)
        write_json(folder / runs.RECORD, runs.finished_record(folder))
        return False
    (folder / runs.AGAIN).unlink(missing_ok=True)
    if runs.has_finished(folder):
        kept = _retire(folder, previous)
        print(f"{job.name}: the last finished run is now in {os.path.relpath(kept)}", flush=True)
    if _can_resume(job, wanted):
        _drop_final_checkpoint(job)
        (folder / runs.CRASH).unlink(missing_ok=True)
    else:
        (folder / runs.UNFINISHED).unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
    (folder / notes.FOLDER).mkdir(parents=True, exist_ok=True)
    write_json(folder / runs.UNFINISHED, {**wanted, "continues": _continuation(job, wanted)})
    return True


def note_crash(job: Job, error: BaseException) -> None:
    first_line = next(iter(str(error).strip().splitlines()), "")
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    runs.write_crash(job.folder, runs.cause_of(error), f"{kind}{first_line}")


def finish(job: Job, started_as: runs.Identity, outcome: dict[str, Any]) -> None:
    folder = job.folder
    weights = [] if is_program(job.given) else sorted(_final_checkpoint(job).rglob("*"))
    weights += sorted((folder / saved_model.FOLDER).rglob("*"))
    files = {str(file.relative_to(folder)): file for file in weights if file.is_file()}
    record = {
        "format_version": runs.FORMAT_VERSION,
        "experiment": job.experiment,
        **started_as,
        "settings": job.given,
        **job.credit,
        "event_files": runs.event_digests(folder),
        "weight_files": {name: file.stat().st_size for name, file in files.items()},
        "weight_digests": {name: file_sha256(file) for name, file in files.items()},
        "read_files": {n: sha for n, sha in read_files(folder).items() if n not in job.own_files},
        "variables": job.variables | job.given.get("env", {}),
        "made": {**job.made, "at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())},
        **outcome,
        "versions": {"python": sys.version.split()[0], **outcome["versions"]},
    }
    write_json(folder / runs.RECORD_COPY, record)
    (folder / runs.UNFINISHED).unlink()
    write_json(folder / runs.RECORD, record)
    shutil.rmtree(folder / notes.FOLDER, ignore_errors=True)


def _wait_for_turn(job: Job) -> None:
    """A job can outlive a killed Snakemake. Never let two write to one folder."""
    job.folder.parent.mkdir(parents=True, exist_ok=True)
    lock = job.folder.with_name(f".{job.folder.name}.lock")
    descriptor = os.open(lock, os.O_CREAT | os.O_RDWR, 0o666)  # open until exit
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print(f"{job.name}: waiting for an earlier job to end", flush=True)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    except OSError:
        return  # a file system without locks


def _holds(folder: Path, wanted: runs.Identity) -> bool:
    record = runs.finished_record(folder)
    if record is None or runs.differences(record, wanted) or record["backend"] != wanted["backend"]:
        return False
    is_edited = runs.changed_reads(record.get("read_files", {}), Path())
    return not (is_edited or runs.changed_logs(folder, record) or runs.lost_weights(folder, record))


def _move(folder: Path, target: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(folder, target)
    if (target / runs.RECORD_COPY).exists():
        shutil.copyfile(target / runs.RECORD_COPY, target / runs.RECORD)


def _retire(folder: Path, previous: Path) -> Path:
    """A run that failed lies beside an earlier one that did not."""
    is_better = runs.has_finished(previous) and not (previous / runs.FAILED).exists()
    is_aside = is_better and (folder / runs.FAILED).exists()
    _move(folder, place := previous.with_name(previous.name + runs.FAILED * is_aside))
    return place


def _exchange(folder: Path, previous: Path) -> None:
    aside = previous.with_name(f"{previous.name}.replaced")
    if keeps := runs.has_finished(folder):
        _move(folder, aside)
    _move(previous, folder)
    if keeps:
        _move(aside, previous)


def _continuation(job: Job, wanted: runs.Identity) -> str:
    """What a checkpoint depends on. The indexed reader's batches are the same on any devices."""
    free = ("devices", "processes") if job.given.get("reader") == "indexed" else ()
    settings = {key: value for key, value in job.given.items() if key not in free}
    return value_sha256({**wanted, "hashes": {**wanted["hashes"], "settings": settings}})


def _can_resume(job: Job, wanted: runs.Identity) -> bool:
    try:
        started = json.loads((job.folder / runs.UNFINISHED).read_text())
    except (FileNotFoundError, ValueError):
        return False
    # A program gets an empty folder: from a used one, it may train nothing and end well.
    if is_program(job.given) or runs.changed_reads(read_files(job.folder), Path()):
        return False
    return started.get("continues") == _continuation(job, wanted)


def _final_checkpoint(job: Job) -> Path:
    return job.folder / "checkpoints" / f"checkpoint_{job.steps}"


def _drop_final_checkpoint(job: Job) -> None:
    """From it there is no step left to take, and nothing would be scored."""
    shutil.rmtree(job.folder / "discarded", ignore_errors=True)
    if _final_checkpoint(job).exists():
        shutil.rmtree(_final_checkpoint(job).rename(job.folder / "discarded"))
