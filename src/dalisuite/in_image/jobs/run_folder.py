"""Decide whether a run is done, resumes or starts clean, and mark how it ended."""

import dataclasses
import fcntl
import os
import shutil
import time
from pathlib import Path
from typing import Any

from dalisuite.common.files import file_sha256, replacing, value_sha256, write_json
from dalisuite.errors import InputError
from dalisuite.formats import runs, saved_model
from dalisuite.in_image.jobs import notes
from dalisuite.in_image.jobs.job import Job
from dalisuite.in_image.jobs.masking import masked
from dalisuite.in_image.jobs.reads import read_contents, unseen


def begin(job: Job) -> bool:
    """Get the folder ready, and say whether there is anything to train."""
    _wait_for_turn(job)
    folder, previous = job.folder, runs.previous_folder(job.folder)
    again = (folder / runs.AGAIN).exists()
    if not again and (_holds(folder, job) or _take_back(previous, job)):
        print(f"{job.name}: keeping the finished run, which is of this very job", flush=True)
        _restore_record(folder)
        return False
    (folder / runs.AGAIN).unlink(missing_ok=True)
    if runs.has_finished(folder):
        kept = _retire(folder, previous)
        print(f"{job.name}: the last finished run is now in {os.path.relpath(kept)}", flush=True)
    if _can_resume(job):
        _drop_final_checkpoint(job)
        (folder / runs.CRASH).unlink(missing_ok=True)
    else:
        (folder / runs.UNFINISHED).unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
    (folder / notes.FOLDER).mkdir(parents=True, exist_ok=True)
    write_json(folder / runs.UNFINISHED, {"continues": _continuation(job)})
    return True


def note_crash(job: Job, error: BaseException) -> None:
    first_line = masked(str(error)).strip().partition("\n")[0]
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    runs.write_crash(job.folder, runs.cause_of(error), f"{kind}{first_line}")


def finish(job: Job, outcome: dict[str, Any]) -> None:
    folder = job.folder
    weights = [] if job.settings.is_program else sorted(_final_checkpoint(job).rglob("*"))
    weights += sorted((folder / saved_model.FOLDER).rglob("*"))
    files = {str(file.relative_to(folder)): file for file in weights if file.is_file()}
    record = {
        "format_version": runs.FORMAT_VERSION,
        "experiment": job.experiment,
        **dataclasses.asdict(job.identity),
        "settings": job.given,
        **job.credit,
        "event_files": runs.event_digests(folder),
        "weight_files": {name: file.stat().st_size for name, file in files.items()},
        "weight_digests": {name: file_sha256(file) for name, file in files.items()},
        "read_files": _other_files(job),
        "variables": job.variables | (job.settings.env or {}),
        "made": {**job.made, "at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())},
        **outcome,
        "findings": list(map(dataclasses.asdict, job.findings + unseen(folder))),
    }
    write_json(folder / runs.RECORD_COPY, record)
    (folder / runs.UNFINISHED).unlink()
    write_json(folder / runs.RECORD, record)
    shutil.rmtree(folder / notes.FOLDER, ignore_errors=True)


def _other_files(job: Job) -> dict[str, str]:
    """The files that it read, without those that name the run anyway."""
    read = read_contents(job.folder)
    return {name: sha for name, sha in read.items() if name not in job.own_files}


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


def _holds(folder: Path, job: Job) -> bool:
    record = runs.last_record(folder)
    if record is None or runs.differences(record, job.identity) or record.backend != job.backend:
        return False
    if runs.machine_changes(record, job.made.get("from")) and "machine" not in job.accept:
        return False
    is_edited = runs.changed_reads(record.read_files, Path())
    return not (is_edited or runs.changed_logs(folder, record) or runs.lost_weights(folder, record))


def _move(folder: Path, target: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(folder, target)
    _restore_record(target)


def _restore_record(folder: Path) -> None:
    if (folder / runs.RECORD_COPY).exists():
        with replacing(folder / runs.RECORD) as scratch:
            shutil.copyfile(folder / runs.RECORD_COPY, scratch)


def _retire(folder: Path, previous: Path) -> Path:
    """A run that failed lies beside an earlier one that did not."""
    is_better = runs.has_finished(previous) and not (previous / runs.FAILED).exists()
    if is_better and (folder / runs.FAILED).exists():
        previous = previous.with_suffix(runs.FAILED)
    _move(folder, previous)
    return previous


def _take_back(previous: Path, job: Job) -> bool:
    """The run before fits again if a setting was changed, and changed back."""
    if not _holds(previous, job):
        return False
    folder, aside = job.folder, previous.with_suffix(".replaced")
    if keeps := runs.has_finished(folder):
        _move(folder, aside)
    _move(previous, folder)
    if keeps:
        _move(aside, previous)
    return True


def _continuation(job: Job) -> str:
    """What a checkpoint depends on. The indexed reader's batches are the same on any devices."""
    free = ("devices", "processes") if job.settings.reader == "indexed" else ()
    settings = {key: value for key, value in job.given.items() if key not in free}
    hashes = job.identity.hashes | {"settings": settings}
    return value_sha256(vars(job.identity) | {"hashes": hashes})


def _can_resume(job: Job) -> bool:
    started = job.folder / runs.UNFINISHED
    # A program gets an empty folder: from a used one, it may train nothing and end well.
    if job.settings.is_program or not started.exists():
        return False
    is_edited = runs.changed_reads(_other_files(job), Path())
    return not is_edited and _continuation(job) in started.read_text()


def _final_checkpoint(job: Job) -> Path:
    return job.folder / "checkpoints" / f"checkpoint_{job.steps}"


def _drop_final_checkpoint(job: Job) -> None:
    """From it there is no step left to take, and nothing would be scored."""
    shutil.rmtree(job.folder / "discarded", ignore_errors=True)
    if _final_checkpoint(job).exists():
        shutil.rmtree(_final_checkpoint(job).rename(job.folder / "discarded"))
