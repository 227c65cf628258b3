"""What names a run, and what its folder holds. Jobs, `run`, `check` and `compare` all ask here."""

from collections.abc import Callable, Mapping
from enum import Enum
from pathlib import Path
from typing import Any

from dalisuite.common.files import file_sha256, value_sha256, write_text
from dalisuite.errors import InputError
from dalisuite.formats import versioned
from dalisuite.formats.event_files import event_files

FORMAT_VERSION = 2
RECORD = "run.json"
RECORD_COPY = ".finished.json"
"""Snakemake deletes `run.json` before it starts a job, even one that finds nothing to do."""
UNFINISHED = "unfinished.json"
CRASH = "crash.txt"
_CAUSE = ".cause"
AGAIN = ".again"
"""Tells the next job to train, whatever the folder holds."""
FAILED = ".failed"
"""Marks a finished run that did not pass, so that it never takes the place of one that did."""
OUTPUT = "output.txt"
BATCHES = "batches.txt"
NOTEBOOK = "executed.ipynb"
OUR_FOLDERS = ("results", "resources", "logs")
ABSENT = "absent"
"""In place of the hash of a file that a job looked for in vain."""
NOT_FETCHED = "not fetched"
"""In place of the hash of pretrained weights."""

Hash = Callable[[str], str]
Identity = dict[str, Any]
Record = dict[str, Any]
_NEEDED = {"hashes", "seed", "backend", "devices", "audit", "event_files", "timing"}


def _sha256(path: str) -> str:
    return file_sha256(Path(path))


class Cause(str, Enum):
    ERROR = "error"
    IMPORT = "import"
    STAND_IN = "stand-in"
    """It does not fit this version of DALI, which is no fault of DALI or of the program."""


class Crash(InputError):
    def __init__(self, text: str, cause: Cause = Cause.ERROR) -> None:
        super().__init__(text)
        self.cause = cause


def cause_of(error: BaseException) -> Cause:
    if isinstance(error, Crash):
        return error.cause
    return Cause.IMPORT if isinstance(error, ImportError) else Cause.ERROR


def identity(
    hashes: Mapping[str, str], manifests: Mapping[str, Mapping[str, Any]], seed: int, backend: str
) -> Identity:
    """`hashes` are of the settings, the code and the image. The data comes in by its manifests."""
    data = {split: manifest["sha256"] for split, manifest in manifests.items()}
    classes = value_sha256(manifests["train"]["classes"])  # records hold only their numbers
    return {
        "hashes": {**hashes, "data": data},
        "classes": classes,
        "seed": seed,
        "backend": backend,
    }


def differences(record: Record, wanted: Identity) -> list[str]:
    """What a run was made from that is not what is wanted now. The backend has its own gate."""
    made = record["hashes"]
    found = [
        key for key in {**wanted["hashes"], **made} if made.get(key) != wanted["hashes"].get(key)
    ]
    found += [key for key in ("classes", "seed") if record.get(key, wanted[key]) != wanted[key]]
    return [key.replace("_", " ") for key in found]


def read_record(path: Path) -> Record | None:
    """None if the file is absent or damaged."""
    record = versioned.read_if_whole(path, FORMAT_VERSION, dict)
    return record if record and _NEEDED <= record.keys() else None


def finished_record(folder: Path) -> Record | None:
    return read_record(folder / RECORD_COPY) or read_record(folder / RECORD)


def has_finished(folder: Path) -> bool:
    return (folder / RECORD).exists() or (folder / RECORD_COPY).exists()


def write_crash(folder: Path, cause: Cause, text: str) -> None:
    write_text(folder / _CAUSE, cause.value)
    write_text(folder / CRASH, text[:900])


def read_crash(folder: Path) -> tuple[Cause, str] | None:
    if not (folder / CRASH).exists():
        return None
    cause = Cause((folder / _CAUSE).read_text()) if (folder / _CAUSE).exists() else Cause.ERROR
    return cause, (folder / CRASH).read_text(errors="replace")


def previous_folder(folder: Path) -> Path:
    """Where the run in `results/runs/EXPERIMENT/seed-N` goes when another takes its place."""
    return folder.parents[2] / "previous" / folder.parent.name / folder.name


def event_digests(folder: Path) -> dict[str, str]:
    """A program's printed output counts among them."""
    files = [*event_files(folder), *folder.glob(OUTPUT)]
    return {str(file.relative_to(folder)): file_sha256(file) for file in files}


def changed_logs(folder: Path, record: Record) -> dict[str, str]:
    """The event files that are not as the run left them, each with what happened to it."""
    written, found = record["event_files"], event_digests(folder)
    changes = {
        name: "changed after the run" for name in written if found.get(name) != written[name]
    }
    changes |= dict.fromkeys(written.keys() - found.keys(), "is missing")
    return changes | dict.fromkeys(found.keys() - written.keys(), "is not from this run")


def lost_weights(folder: Path, record: Record, sha256: Hash = _sha256) -> list[str]:
    digests = record.get("weight_digests", {})
    return [
        name
        for name, size in record.get("weight_files", {}).items()
        if not (folder / name).is_file()
        or (folder / name).stat().st_size != size
        or (name in digests and sha256(str(folder / name)) != digests[name])
    ]


def content_of(place: Path, sha256: Hash = _sha256) -> str:
    """Of a file, or of all the files in a folder."""
    if not place.is_dir():
        return sha256(str(place)) if place.is_file() else ABSENT
    files = sorted(file for file in place.rglob("*") if file.is_file() and file.name != "lock.mdb")
    return value_sha256([(str(file.relative_to(place)), sha256(str(file))) for file in files])


def changed_reads(read: Mapping[str, str], working: Path, sha256: Hash = _sha256) -> list[str]:
    """Of the local files that a job read, those that have another content now."""
    return [name for name, digest in read.items() if content_of(working / name, sha256) != digest]
