"""What names a run, and what its folder holds. Jobs, `run`, `check` and `compare` all ask here."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

from dalisuite.common.files import file_sha256, value_sha256, write_text
from dalisuite.errors import InputError
from dalisuite.formats import migrations, versioned
from dalisuite.formats.event_files import event_files
from dalisuite.formats.findings import Fact, Finding
from dalisuite.formats.records import Manifest
from dalisuite.formats.watched import Watched

FORMAT_VERSION = 3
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


@dataclass(frozen=True, kw_only=True)
class Identity:
    """What names a run."""

    hashes: dict[str, Any]
    """Of the settings, the code and the image, and under `data` of each split."""
    seed: int
    backend: str
    classes: str | None = None
    """A hash of their names, since records hold only their numbers."""


@dataclass(frozen=True)
class Epoch:
    epoch: int
    seen: int
    repeated: int


@dataclass(frozen=True)
class SplitAudit:
    epochs: list[Epoch] = field(default_factory=list)
    compared: int = 0
    """How many samples were held against their records."""
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Timing:
    started_at: float
    wall_s: float
    peak_rss_mb: float
    compile_s: float | None = None
    train_s: float | None = None
    images_per_s: float | None = None
    input_wait_share: float | None = None


@dataclass(frozen=True, kw_only=True)
class Record(Identity):
    """`run.json`. docs/formats.md explains its keys."""

    format_version: int
    settings: dict[str, Any]
    devices: int
    audit: dict[str, SplitAudit]
    event_files: dict[str, str]
    timing: Timing
    machine: dict[str, Fact]
    packages: dict[str, str]
    findings: list[Finding] = field(default_factory=list)
    weight_files: dict[str, int] = field(default_factory=dict)
    weight_digests: dict[str, str] = field(default_factory=dict)
    read_files: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    made: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, list[dict[str, float]]] = field(default_factory=dict)
    digests: dict[str, Any] = field(default_factory=dict)
    pretrained: dict[str, Fact] | None = None
    kept_step: int | None = None
    resumed_from: int = 0
    audit_s: float = 0
    watched: Watched = Watched()
    stand_in: bool = False
    is_surveyed: bool = True
    """Whether a `survey.json` was written for its data."""


def _sha256(path: str) -> str:
    return file_sha256(Path(path))


class Cause(str, Enum):
    ERROR = "error"
    IMPORT = "import"
    TIMEOUT = "timeout"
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
    hashes: Mapping[str, str], manifests: Mapping[str, Manifest], seed: int, backend: str
) -> Identity:
    data = {split: manifest.sha256 for split, manifest in manifests.items()}
    classes = value_sha256(manifests["train"].classes) if manifests else None
    return Identity(hashes={**hashes, "data": data}, seed=seed, backend=backend, classes=classes)


def differences(made: Identity, wanted: Identity) -> list[str]:
    """What a run was made from that is not what is wanted now. The backend has its own check."""
    keys = wanted.hashes | made.hashes
    found = [key for key in keys if made.hashes.get(key) != wanted.hashes.get(key)]
    if made.classes and made.classes != wanted.classes:
        found.append("classes")
    if made.seed != wanted.seed:
        found.append("seed")
    return [key.replace("_", " ") for key in found]


def machine_changes(record: Record, here: Mapping[str, str] | None) -> str:
    """How the machine that trained differs from this one. Its name does not count."""
    then, now = record.made.get("from", {}), here or {}
    if is_of_cluster(record, here):
        return ""
    keys = (key for key in ("driver", "GPU", "processor", "cpuid") if key in then and key in now)
    return ", ".join(f"{key} {then[key]} -> {now[key]}" for key in keys if then[key] != now[key])


def is_of_cluster(record: Record, here: Mapping[str, str] | None) -> bool:
    """Slurm chose its node, and would do so from here. So this machine's parts say nothing."""
    return record.made.get("from", {}).get("slurm") == "node" and "slurm" in (here or {})


def read_record(path: Path) -> Record | None:
    """None if the file is absent or damaged."""
    return versioned.read_if_whole(
        path, FORMAT_VERSION, lambda stored: versioned.typed(Record, migrations.run(stored))
    )


def last_record(folder: Path) -> Record | None:
    """Of the run that last finished in this folder."""
    return read_record(folder / RECORD_COPY) or read_record(folder / RECORD)


def has_finished(folder: Path) -> bool:
    return (folder / RECORD).exists() or (folder / RECORD_COPY).exists()


def write_crash(folder: Path, cause: Cause, text: str) -> None:
    """The first cause stands, since the others follow from it."""
    if not (folder / CRASH).exists():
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
    written, found = record.event_files, event_digests(folder)
    changes = {name: "changed" for name in written if found.get(name) != written[name]}
    changes |= dict.fromkeys(written.keys() - found.keys(), "missing")
    return changes | dict.fromkeys(found.keys() - written.keys(), "foreign")


def lost_weights(folder: Path, record: Record, sha256: Hash = _sha256) -> list[str]:
    digests = record.weight_digests
    return [
        name
        for name, size in record.weight_files.items()
        if not (folder / name).is_file()
        or (folder / name).stat().st_size != size
        or (name in digests and sha256(str(folder / name)) != digests[name])
    ]


def content_of(place: Path, sha256: Hash = _sha256) -> str:
    """Of a file, or of the names in a folder."""
    if place.is_dir():
        return value_sha256(sorted(set(os.listdir(place)) - {"lock.mdb", "__pycache__"}))
    return sha256(str(place)) if place.is_file() else ABSENT


def changed_reads(read: Mapping[str, str], working: Path, sha256: Hash = _sha256) -> list[str]:
    """Of the local files that a job read, those that have another content now."""
    return [name for name, digest in read.items() if content_of(working / name, sha256) != digest]
