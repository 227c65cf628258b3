"""What a profiled process leaves in the folder. It lasts only as long as the command."""

import dataclasses
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from daliaudit import evidence


@dataclass
class Timing:
    """Of an iterator or a bare pipeline, in the program's own run. Warm-up is left out."""

    pipeline: str
    """The audit's name for its first pipeline, if the audit is watching."""
    process: str
    graph: str = ""
    pipelines: int = 1
    batches: int = 0
    samples: int = 0
    seconds: float = 0.0
    """Its draws, and the program's work after each."""
    waited_s: float = 0.0
    cpu_s: float = 0.0
    """Of the whole process, in those seconds."""
    began: float = 0.0
    ended: float = 0.0
    calls_run: bool = False
    is_in_background: bool = False


@dataclass(frozen=True)
class Operator:
    name: str
    file: str
    line: int
    device: str
    """The one that the program asked for."""
    cpu_us_per_sample: float
    other_us_per_sample: float
    """Time off the CPU: on a GPU, on a disk or asleep."""
    could_run_on: str = ""
    """For an operator on the CPU, the device of its GPU form."""
    workers: int | None = None
    """For an `external_source`, the processes that run its Python. With 0, the program does."""

    @property
    def cost(self) -> float:
        return self.cpu_us_per_sample + self.other_us_per_sample


@dataclass(frozen=True)
class Setting:
    """The pipeline's speed with nothing else running, and its sources' batches played back."""

    threads: int
    depth: int
    samples_per_s: float


@dataclass(frozen=True)
class Graph:
    """All pipelines with the same operators and arguments, which are measured once."""

    key: str
    file: str
    line: int
    batch_size: int
    cores: int
    uses_stand_in: bool
    operators: Sequence[Operator] = ()
    whole_cpu_us_per_sample: float = 0.0
    settings: Sequence[Setting] = ()
    """The program's own comes first."""
    busy_share: float = 0.0
    """Of the cores, which other programs took while those were tried."""
    error: str = ""
    """Why it could not be measured."""


@dataclass(frozen=True)
class Speed:
    samples_per_s: float
    wait_share: float
    seconds: float
    processes: float
    """How many ran at a time."""


_Record = TypeVar("_Record", Timing, Graph)


def write(record: Timing | Graph, name: str) -> None:
    """It replaces the record of that name."""
    if folder := evidence.current_folder():
        draft = Path(folder, f"{name}.{os.getpid()}.draft")
        draft.write_text(json.dumps(dataclasses.asdict(record)))
        draft.replace(Path(folder, f"{type(record).__name__}-{name}.json"))


def read(folder: str | Path, kind: type[_Record]) -> list[_Record]:
    records = []
    for file in sorted(Path(folder).rglob(f"{kind.__name__}-*.json")):
        fields = json.loads(file.read_text())
        if kind is Graph:
            fields["operators"] = [Operator(**each) for each in fields["operators"]]
            fields["settings"] = [Setting(**each) for each in fields["settings"]]
        records.append(kind(**fields))
    return records


def speed(timings: Sequence[Timing]) -> Speed | None:
    """Of these loaders together, or None if none got past its warm-up."""
    if not (timings := [timing for timing in timings if timing.samples]):
        return None
    processes = _at_a_time(timings)
    seconds = sum(timing.seconds for timing in timings) / processes
    waited = sum(timing.waited_s for timing in timings) / processes
    samples = sum(timing.samples for timing in timings)
    return Speed(samples / seconds, waited / seconds, seconds, processes)


def _at_a_time(timings: Sequence[Timing]) -> float:
    """The speeds of ranks add up, and those of processes that follow each other do not."""
    spans: dict[str, tuple[float, float]] = {}
    for timing in timings:
        began, ended = spans.get(timing.process, (timing.began, timing.ended))
        spans[timing.process] = min(began, timing.began), max(ended, timing.ended)
    covered = reached = 0.0
    for began, ended in sorted(spans.values()):
        covered += max(0.0, ended - max(began, reached))
        reached = max(reached, ended)
    return sum(ended - began for began, ended in spans.values()) / covered if covered > 0 else 1.0
