"""Put the pipelines of all processes together.

A *loader* is all pipelines that read the same data in the same way. A *team* is those of them that
divide the data among themselves, such as one for each rank. An *epoch* is a pass of a whole team.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from daliaudit.evidence import SAMPLE, Evidence, EvidenceError, Pass, Pipeline, Source
from daliaudit.findings import Site

Splits = Callable[[Source], str | None]
"""Gives the split that a source reads, if it is known. Any but `train` is for evaluation."""
_T = TypeVar("_T")


def grouped(items: Iterable[_T], key: Callable[[_T], object]) -> list[list[_T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def distinct(ids: Any) -> Any:
    """Sorted. It sorts in place, where `np.unique` would take three times the memory."""
    ids.sort()
    return ids[np.concatenate([[True], ids[1:] != ids[:-1]])] if len(ids) else ids


@dataclass(frozen=True)
class Part:
    """A pass of one pipeline."""

    pipeline: Pipeline
    noted: Pass
    file: Path

    @property
    def size(self) -> int:
        return self.noted.stop - self.noted.start

    def samples(self) -> Any:
        offset = self.noted.start * np.dtype(SAMPLE).itemsize
        found = np.fromfile(self.file, SAMPLE, self.size, offset=offset)
        if len(found) < self.size:
            raise EvidenceError(f"{self.file} is cut short")
        return found

    def ids(self) -> Any:
        ids = self.samples()["id"].copy()
        if self.pipeline.is_tiny:  # equal numbers in two pipelines need not be one sample
            ids ^= np.uint64(hash(self.pipeline.name) % 2**64)
        return ids


@dataclass(frozen=True)
class Count:
    """What an epoch delivered."""

    data: str
    """The split, or else the place."""
    listing: str
    """A digest of the files that its readers list."""
    training: bool | None
    epoch: int
    is_whole: bool
    pipelines: int
    devices: int
    expected: int
    seen: int
    missing: int
    repeated: int


@dataclass
class Epoch:
    team: "Team"
    parts: list[Part]

    @property
    def is_whole(self) -> bool:
        return all(part.noted.is_whole for part in self.parts)

    @property
    def is_named(self) -> bool:
        return all(part.noted.is_named for part in self.parts)

    @property
    def has_all_shards(self) -> bool:
        return len(self.parts) >= self.team.loader.source.shards

    def ids(self) -> Any:
        return np.concatenate([part.ids() for part in self.parts])

    @cached_property
    def count(self) -> Count:
        loader, parts = self.team.loader, self.parts
        source, delivered = loader.source, sum(part.size for part in parts)
        seen = len(distinct(self.ids())) if self.is_named else delivered
        if source.records is None:
            expected = max(seen + sum(part.noted.lost for part in parts), self.team.known_samples)
        elif self.has_all_shards:
            expected = source.records
        else:
            expected = sum(map(source.shard_size, {part.noted.shard for part in parts}))
        if not self.is_named:
            seen = min(seen, expected)
        pipelines = [part.pipeline for part in parts]
        return Count(
            data=loader.data,
            listing=source.data,
            training=loader.is_training,
            epoch=parts[0].noted.epoch,
            is_whole=self.is_whole,
            pipelines=len(parts),
            devices=len({(p.process, p.device) for p in pipelines if p.device is not None}),
            expected=expected,
            seen=seen,
            missing=max(0, expected - seen),
            repeated=delivered - seen,
        )


@dataclass
class Team:
    loader: "Loader"
    pipelines: list[Pipeline] = field(default_factory=list)

    @cached_property
    def epochs(self) -> list[Epoch]:
        parts = [part for pipeline in self.pipelines for part in self.loader.parts[pipeline.name]]
        groups = grouped(parts, lambda part: (part.noted.epoch, part.noted.is_whole))
        return [Epoch(self, group) for group in sorted(groups, key=lambda g: g[0].noted.epoch)]

    @property
    def whole_epochs(self) -> list[Epoch]:
        """Those in which every pipeline took part, and whose samples can be told apart."""
        full = (epoch for epoch in self.epochs if len(epoch.parts) == len(self.pipelines))
        return [epoch for epoch in full if epoch.is_whole and epoch.is_named]

    @cached_property
    def ever_seen(self) -> int:
        seen = np.zeros(0, "<u8")
        for epoch in self.whole_epochs:
            seen = distinct(np.concatenate([seen, epoch.ids()]))
        return len(seen)

    @cached_property
    def known_samples(self) -> int:
        """How many an `external_source` has at least. It is 0 if each pass brings new ones."""
        if len(self.whole_epochs) < 2:
            return 0
        first, second = (distinct(epoch.ids()) for epoch in self.whole_epochs[:2])
        return self.ever_seen if 3 * np.isin(first, second).sum() >= len(first) else 0


@dataclass
class Loader:
    pipelines: list[Pipeline]
    parts: dict[str, list[Part]]
    """By the name of their pipeline."""
    split: str | None
    is_training: bool | None = None

    @property
    def source(self) -> Source:
        return self.pipelines[0].source

    @property
    def site(self) -> Site:
        return self.source.site

    @property
    def data(self) -> str:
        """How a message calls what it reads."""
        if self.split or not self.source.place:
            return self.split or "the external source"
        near = os.path.relpath(self.source.place)
        return self.source.place if near.startswith(".") else near

    @cached_property
    def drawn(self) -> list[Pipeline]:
        """Without those that were only built, or asked for one batch to learn its shape."""

        def is_drawn(pipeline: Pipeline) -> bool:
            parts = self.parts[pipeline.name]
            return any(part.noted.is_whole or part.size > pipeline.batch_size for part in parts)

        return list(filter(is_drawn, self.pipelines))

    @cached_property
    def teams(self) -> list[Team]:
        """Each iterator joins the first team that has its seats free."""
        teams: list[Team] = []
        next_free = Counter[object]()
        for pipelines in grouped(self.drawn, lambda pipeline: pipeline.iterator or pipeline.name):
            seats = {p.rank if p.source.records is None else p.source.shard for p in pipelines}
            index = max(next_free[seat] for seat in seats)
            if index == len(teams):
                teams.append(Team(self))
            teams[index].pipelines += pipelines
            for seat in seats:
                next_free[seat] = index + 1
        return teams

    @property
    def epochs(self) -> list[Epoch]:
        return [epoch for team in self.teams for epoch in team.epochs]

    @cached_property
    def changes_order(self) -> bool | None:
        """None for an `external_source` that has not had two passes."""
        if self.source.records is not None:
            lanes = grouped(self.pipelines, lambda pipeline: (pipeline.process, pipeline.rank))
            is_relisted = any(len({p.source.order for p in lane}) > 1 for lane in lanes)
            return self.source.shuffles or is_relisted
        pairs = [team.whole_epochs[:2] for team in self.teams if len(team.whole_epochs) > 1]
        changes = [not np.array_equal(first.ids(), second.ids()) for first, second in pairs]
        return any(changes) if changes else None


def find_loaders(
    evidence: Evidence,
    splits: Splits | None = None,
    training: bool | None = None,
    with_passes: bool = True,
) -> list[Loader]:
    pipelines = {pipeline.name: pipeline for pipeline in evidence.of_kind(Pipeline)}
    passes = {(noted.pipeline, noted.epoch): noted for noted in evidence.of_kind(Pass)}
    parts: dict[str, list[Part]] = defaultdict(list)
    files = evidence.samples_files()
    for noted in passes.values() if with_passes else ():
        if (name := noted.pipeline) not in files:
            raise EvidenceError(f"{evidence.folder} lacks {name}.samples; copy whole folders")
        parts[name].append(Part(pipelines[name], noted, files[name]))
    in_order = sorted(pipelines.values(), key=lambda p: (p.number, p.rank or 0, p.source.shard))
    turns = _turns(in_order)
    loaders = [
        Loader(group, parts, splits(group[0].source) if splits else None)
        for group in grouped(in_order, lambda pipeline: _likeness(pipeline, turns))
    ]
    has_training = any(loader.split == "train" or loader.changes_order for loader in loaders)
    for loader in loaders:
        if loader.split:
            loader.is_training = loader.split == "train"
        elif training is not None and loader.drawn:  # others may have been built beside it
            loader.is_training = training
        elif loader.changes_order or has_training:
            loader.is_training = loader.changes_order
    return loaders


def _likeness(pipeline: Pipeline, turns: dict[str, int]) -> tuple[object, ...]:
    """What the pipelines of one loader have in common."""
    source = pipeline.source
    if source.records is None:  # nothing names its data, so the ranks' nth are taken together
        return source.site, pipeline.stack, turns[pipeline.name]
    reading = source.data, source.shards, source.shuffles, source.buffer, source.pads
    return source.site, *reading, pipeline.batch_size, pipeline.policy, *pipeline.random


def _turns(pipelines: list[Pipeline]) -> dict[str, int]:
    """For each pipeline, how many iterators its rank had made by the same calls before."""
    turns = {}
    for lane in grouped(pipelines, lambda p: (p.process, p.rank, p.stack, p.source.site)):
        for turn, group in enumerate(grouped(lane, lambda p: p.iterator or p.name)):
            turns.update({pipeline.name: turn for pipeline in group})
    return turns
