"""Decide whether a run resumes or starts clean, and mark how it ended."""

from __future__ import annotations

import dataclasses
import fcntl
import json
import os
import shutil
import sys
from typing import Any

from dalisuite.files import file_sha256, write_json, write_text
from dalisuite.records import read_manifest
from dalisuite.training.job import Job

_FORMAT_VERSION = 1
_LIBRARIES = ("jax", "jaxlib", "nvidia.dali", "flax", "optax", "numpy", "tensorflow")


def identity(job: Job) -> dict[str, Any]:
    data = {split: read_manifest(folder).sha256 for split, folder in job.splits.items()}
    return {"hashes": {**job.hashes, "data": data}, "seed": job.seed, "backend": job.backend}


def wait_for_turn(job: Job) -> None:
    """A job can outlive a killed Snakemake. Never let two write to one folder."""
    job.folder.parent.mkdir(parents=True, exist_ok=True)
    lock = job.folder.with_name(f".{job.folder.name}.lock")
    descriptor = os.open(lock, os.O_CREAT | os.O_RDWR, 0o666)  # open until exit
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print(f"{job.experiment} seed {job.seed}: waiting for an earlier job to end", flush=True)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    except OSError:
        return  # a file system without locks


def begin(job: Job) -> None:
    """Keep the folder only if it holds an unfinished run of this very job."""
    marker = job.folder / "unfinished.json"
    try:
        resumes = json.loads(marker.read_text()) == identity(job)
    except (FileNotFoundError, ValueError):
        resumes = False
    if resumes:
        (job.folder / "crash.txt").unlink(missing_ok=True)
        # From the final checkpoint there is no step left to take, and nothing would be scored.
        final = job.folder / "checkpoints" / f"checkpoint_{job.steps}"
        shutil.rmtree(job.folder / "discarded", ignore_errors=True)
        if final.exists():
            shutil.rmtree(final.rename(job.folder / "discarded"))
        return
    marker.unlink(missing_ok=True)
    job.folder.mkdir(parents=True, exist_ok=True)
    for entry in job.folder.iterdir():
        if entry.is_dir():
            shutil.rmtree(entry)
        else:
            entry.unlink()
    write_json(marker, identity(job))


def note_crash(job: Job, error: BaseException) -> None:
    first_line = next(iter(str(error).strip().splitlines()), "")
    write_text(job.folder / "crash.txt", f"{type(error).__name__}: {first_line}"[:300])


def finish(job: Job, started_as: dict[str, Any], outcome: dict[str, Any]) -> None:
    import jax

    versions = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    record = {
        "format_version": _FORMAT_VERSION,
        "experiment": job.experiment,
        **started_as,
        "backend": jax.default_backend(),
        "devices": jax.device_count(),
        "processes": jax.process_count(),
        "settings": dataclasses.asdict(job.settings),
        "event_files": {
            str(file.relative_to(job.folder)): file_sha256(file)
            for file in sorted(job.folder.rglob("*tfevents*"))
        },
        **outcome,
        "versions": {"python": sys.version.split()[0], **versions, **outcome.get("versions", {})},
    }
    (job.folder / "unfinished.json").unlink()
    write_json(job.folder / "run.json", record)
