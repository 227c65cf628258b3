"""Cut the samples that a pipeline delivers into passes, and write them down as they come."""

import math
import weakref
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from daliaudit import evidence
from daliaudit.evidence import Pass, Pipeline
from daliaudit.findings import AUDIT, unchecked

DIGESTED_SAMPLES = 32
"""A pass's digest is of the batches that hold its first so many samples."""
_BUFFERED_BYTES = 1 << 16
_ENOUGH_SAMPLES, _ENOUGH_PASSES = 4_000_000, 3
_SAMPLE_BYTES = np.dtype(evidence.SAMPLE).itemsize
_alive: "weakref.WeakSet[Passes]" = weakref.WeakSet()


def flush_all() -> None:
    for passes in list(_alive):
        passes.flush()


class Passes:
    """Of one pipeline. It holds nothing of DALI's, so it can outlive the pipeline."""

    _latest: ClassVar["Passes | None"] = None
    """The one that last got a batch."""

    def __init__(self, pipeline: Pipeline, is_resumed: bool) -> None:
        self.pipeline, self._is_resumed = pipeline, is_resumed
        self.is_done = False
        self.lost = self.digest = self.count = self.epoch = 0
        self._folder = evidence.current_folder()
        self._buffer = bytearray()
        self._shard = self._noted = self._stretch = 0
        self._is_named = True
        self.describe()
        _alive.add(self)

    def describe(self, **changes: Any) -> None:
        self.pipeline = replace(self.pipeline, **changes)
        evidence.write(self.pipeline, self._folder)

    def add(self, samples: Any, is_named: bool, shard: int | None = None) -> None:
        """`shard` is the one that a pass which begins here should cover."""
        self._follow_folder()
        if not self.count:
            self._shard = self._own_shard() if shard is None else shard
        self._buffer += samples.tobytes()
        self._is_named &= is_named
        self.count += len(samples)
        Passes._latest = self
        if self.count >= 2 * self._noted or len(self._buffer) > _BUFFERED_BYTES:
            self._note(is_whole=False)  # ever more rarely, and in case the process is killed

    def add_from_stream(self, samples: Any, is_named: bool) -> None:
        """For a reader that no iterator divides into epochs. Its own epochs are taken for them.

        A program may also draw all whole batches in one stretch, and then turn to something else.
        That is a pass too, which leaves out the rest.
        """
        if Passes._latest is not self:
            if self._stops_short():
                self.end(is_whole=True)
            self._stretch = 0
        self._stretch += len(samples)
        is_resumed = self._is_resumed  # then nothing tells where the reader's epochs begin
        while len(samples):
            room = self._epoch_length() - self.count
            part, samples = samples[:room], samples[room:]
            self.add(part, is_named)
            if len(part) == room:
                self.end(is_whole=True)
                self._is_resumed = is_resumed
        if self._stops_short():
            self._note(is_whole=True)
            self._noted = 0  # so that one more batch takes that back

    def _stops_short(self) -> bool:
        batch_size, left = self.pipeline.batch_size, self._epoch_length() - self.count
        if self.pipeline.source.pads:  # its last batch is whole, and may hold nothing but copies
            rest = self.pipeline.source.shard_size(self._own_shard()) - self.count
            left = rest if rest > 0 else batch_size
        return self._stretch == self.count > batch_size and left < batch_size

    def _own_shard(self) -> int:
        source = self.pipeline.source
        return source.shard if source.sticks else (source.shard + self.epoch) % source.shards

    def _epoch_length(self) -> int:
        source, batch_size = self.pipeline.source, self.pipeline.batch_size
        if not source.pads:
            return source.shard_size(self._own_shard())
        return math.ceil((source.records or 0) / source.shards / batch_size) * batch_size

    def end(self, is_whole: bool) -> None:
        if self.count:
            self._note(is_whole)
            self.epoch += 1
        self.lost = self.digest = self.count = self._noted = 0
        self._is_resumed, self._is_named = False, True

    def flush(self) -> None:
        """Note the pass that is under way, unless this is a fork of the process that has it."""
        if self._buffer and self.pipeline.process == evidence.process_name():
            with suppress(OSError):  # the folder of a test is gone once it has been judged
                self._note(is_whole=False)

    def _note(self, is_whole: bool) -> None:
        if not self._folder or self.is_done:
            self._buffer.clear()
            return
        with open(f"{self._folder}/{self.pipeline.name}.samples", "ab") as file:
            file.write(self._buffer)
            stored = file.tell() // _SAMPLE_BYTES
        self._buffer.clear()
        self._noted = self.count
        record = Pass(
            pipeline=self.pipeline.name,
            epoch=self.epoch,
            start=stored - self.count,
            stop=stored,
            shard=self._shard,
            is_whole=is_whole and not self._is_resumed,
            is_named=self._is_named,
            lost=self.lost,
            digest=self.digest,
        )
        evidence.write(record, self._folder)
        source = self.pipeline.source
        if stored > _ENOUGH_SAMPLES and (self.epoch >= _ENOUGH_PASSES or not source.records):
            self.is_done = True
            message = f"a pipeline was followed for its first {_ENOUGH_SAMPLES:,} samples or more"
            evidence.write(unchecked(AUDIT, source.site, f"{message}, and no further"))

    def _follow_folder(self) -> None:
        """Each test has a folder of its own, and a fixture's pipeline may serve several."""
        if (folder := evidence.current_folder()) != self._folder:
            self._is_resumed |= self.count > 0
            self._folder, self._buffer = folder, bytearray(self.count * _SAMPLE_BYTES)
            self._is_named &= not self.count
            self.describe()
