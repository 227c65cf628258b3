"""What a program's processes leave in a folder, for the judge to read.

Each process appends records to `PROCESS.jsonl`, after a first line with `format_version`, so a
kill leaves the earlier ones whole. A later record of a pipeline or a pass replaces an earlier one.
`PIPELINE.samples` has 12 bytes for each delivered sample: a hash that identifies it, and its label.
"""

import dataclasses
import functools
import json
import os
import typing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from daliaudit.findings import Finding, Level, Site

FORMAT_VERSION = 1
FOLDER = "DALIAUDIT_FOLDER"
"""The variable that names the folder. Without it, nothing is recorded."""
SAMPLE = [("id", "<u8"), ("label", "<i4")]
NO_LABEL = -(2**31)


@dataclass(frozen=True)
class Source:
    """A reader, or an `external_source`, of which only the site is known."""

    site: Site
    records: int | None = None
    place: str = ""
    """The file or the folder that holds all of its data."""
    data: str = ""
    """A digest of what it lists, in any order."""
    order: str = ""
    """A digest of that list as it was given."""
    shard: int = 0
    shards: int = 1
    sticks: bool = False
    pads: bool = False
    shuffles: bool = False
    buffer: int = 0
    """How many samples `random_shuffle` mixes at a time."""
    classes: dict[str, int] = field(default_factory=dict)
    """The label of each class folder, if the pipeline delivers these labels."""

    def shard_size(self, shard: int) -> int:
        records = self.records or 0
        return records * (shard + 1) // self.shards - records * shard // self.shards


@dataclass(frozen=True)
class Image:
    """What the graph does to an output. None stands for what the graph does not show."""

    site: Site
    """Where it was last normalised, or else made."""
    output: int = 0
    is_decoded: bool = False
    colours: str | None = None
    layout: str | None = None
    resampling: str | None = None
    gain: list[float] = field(default_factory=lambda: [1.0])
    offset: list[float] = field(default_factory=lambda: [0.0])
    """A value is `gain * input + offset`, for each channel."""
    input: str | None = None
    """What that input is: the `bytes` of a decoder, the values of the `source`, or unknown."""
    input_mean: float | None = None
    input_peak: float | None = None
    """These two are measured on the first batch."""


@dataclass(frozen=True)
class RandomOperator:
    name: str
    site: Site


@dataclass(frozen=True)
class Pipeline:
    name: str
    process: str
    number: int
    """In the order in which its process built them."""
    rank: int | None
    device: int | None
    stack: str
    """A digest of the calls that built it, which is the same in each turn of a loop."""
    batch_size: int
    source: Source
    """The one whose samples are counted."""
    images: list[Image]
    random: list[RandomOperator]
    """Those that reach the samples."""
    is_gated: bool
    """Whether a coin that always falls one way may switch them off."""
    seeds: str | None
    """A digest of the seeds of those operators, or None if the clock seeds one."""
    iterator: str = ""
    policy: str = ""
    """The iterator's `LastBatchPolicy`."""
    label_steps: str = ""
    """The arithmetic between the source's labels and those delivered."""
    is_tiny: bool = False
    """Whether its source returns mere numbers, such as indices, which mean nothing elsewhere."""


@dataclass(frozen=True)
class Pass:
    """One pipeline's part of an epoch: its samples from `start` up to `stop`."""

    pipeline: str
    epoch: int
    start: int
    stop: int
    shard: int
    is_whole: bool
    is_named: bool
    """Whether its samples can be told apart."""
    lost: int
    """The samples that a source returned for a last batch, which DALI then dropped."""
    digest: int
    """Of the values of its first samples, if they may come again and be changed at random."""


@dataclass(frozen=True)
class Batch:
    pipeline: str
    number: int
    digest: int


@dataclass(frozen=True)
class Failure:
    """The audit's own, after which it cannot vouch for the program."""

    error: str


@dataclass(frozen=True)
class StandIn:
    """The CPU stood in for a GPU."""


Record = Pipeline | Pass | Batch | Finding | Failure | StandIn
_RECORDS = {kind.__name__: kind for kind in typing.get_args(Record)}
_T = typing.TypeVar("_T")


class EvidenceError(Exception):
    """A folder holds no evidence that this version can read."""


def current_folder() -> str | None:
    return os.environ.get(FOLDER) or None


def process_name() -> str:
    return _process_name(os.getpid())


@functools.cache
def _process_name(pid: int) -> str:
    """Containers on several nodes may have the same host name and process ids."""
    return f"{pid}-{os.urandom(4).hex()}"


def write(record: Record, folder: str | None = None) -> None:
    if not (folder := folder or current_folder()):
        return
    line = json.dumps({type(record).__name__: dataclasses.asdict(record)}) + "\n"
    with open(f"{folder}/{process_name()}.jsonl", "a", encoding="utf-8") as file:
        header = "" if file.tell() else json.dumps({"format_version": FORMAT_VERSION}) + "\n"
        file.write(header + line)


class Evidence:
    """The records of all processes. `update` reads those that have come since."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._records: list[Record] = []
        self._read: dict[Path, int] = {}
        self.update()

    def of_kind(self, kind: type[_T]) -> list[_T]:
        return [record for record in self._records if isinstance(record, kind)]

    def samples_files(self) -> dict[str, Path]:
        """By the name of their pipeline."""
        return {file.stem: file for file in self.folder.rglob("*.samples")}

    def update(self) -> list[Record]:
        known = len(self._records)
        for path in sorted(self.folder.rglob("*.jsonl")):
            with open(path, "rb") as file:
                file.seek(self._read.get(path, 0))
                for line in file:
                    if line.endswith(b"\n"):  # or else it is being written, or a kill cut it
                        self._add(path, line)
        return self._records[known:]

    def _add(self, path: Path, line: bytes) -> None:
        try:
            ((name, value),) = json.loads(line).items()
            if name != "format_version":
                self._records.append(_parsed(_RECORDS[name], value))
            elif value != FORMAT_VERSION:
                raise EvidenceError(f"{path} has format version {value}; upgrade daliaudit")
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise EvidenceError(f"{path} is damaged, or is not daliaudit's: {error!r}") from error
        self._read[path] = self._read.get(path, 0) + len(line)


_types_of = functools.cache(typing.get_type_hints)


def _parsed(kind: Any, value: Any) -> Any:
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**{key: _parsed(_types_of(kind)[key], part) for key, part in value.items()})
    if typing.get_origin(kind) is list:
        return [_parsed(typing.get_args(kind)[0], part) for part in value]
    return Level(value) if kind is Level else value
