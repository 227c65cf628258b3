"""All that is done for one pipeline, from its graph to each of its batches."""

import functools
import itertools
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from daliaudit import evidence, operators
from daliaudit.collecting import DIGESTS, images, pixels, randomness, readers, samples
from daliaudit.collecting.passes import DIGESTED_SAMPLES, Passes
from daliaudit.evidence import Batch, Pipeline, RandomOperator, Source
from daliaudit.findings import AUDIT, unchecked
from daliaudit.hooks import RANK, note_failure

_DIGESTED_BYTES = 1 << 17
"""For each batch on average. So of large batches, the first and every so many are digested."""
_numbers = itertools.count()


def guarded(method: Callable[..., None]) -> Callable[..., None]:
    """Whatever goes wrong in the method, the program goes on, and its object does nothing more."""

    @functools.wraps(method)
    def call(self: Any, *arguments: Any) -> None:
        try:
            if not self.is_broken:
                method(self, *arguments)
        except Exception as error:
            self.is_broken = True
            note_failure(error)

    return call


class Watch:
    def __init__(self, pipe: Any) -> None:
        self.is_broken = False
        self.has_iterator = False
        """Whether an iterator says which batches the program gets, and where a pass ends."""
        self._outputs = list(pipe._graph_outputs)
        self._ways = [operators.upstream([node]) for node in self._outputs]
        self._readers = [
            readers.Reader(operator, pipe.reader_meta(operator.name))
            for operator in filter(operators.is_reader, pipe._ops)
        ]
        self._lead = self._readers[0] if self._readers else None
        self._contents = samples.Contents()
        self._names = samples.Names([], "")
        self._labels = samples.Labels(self._outputs)
        self._held: tuple[Any, bool] | None = None
        self._batches = self._digested = self._lost = 0
        self._has_stopped = False
        self._notes_digests = DIGESTS in os.environ
        self.passes = Passes(self._describe(pipe), pipe.is_restored_from_checkpoint)
        weakref.finalize(pipe, self.passes.flush)
        for finding in readers.out_of_step(self._readers, pipe.max_batch_size):
            evidence.write(finding)

    def _describe(self, pipe: Any) -> Pipeline:
        number, process = next(_numbers), evidence.process_name()
        random = randomness.reaching_samples(self._outputs)
        random = [operator for operator in random if not randomness.is_fixed(operator)]
        return Pipeline(
            name=f"{process}-{number}",
            process=process,
            number=number,
            rank=_rank(),
            device=pipe.device_id,
            stack=readers.digest(operators.call_stack()),
            batch_size=int(pipe.max_batch_size),
            source=self._source(pipe),
            images=images.follow(pipe._ops, self._outputs),
            random=[RandomOperator(operators.shown_name(o), operators.site(o)) for o in random],
            is_gated=randomness.is_gated(pipe._ops),
            seeds=randomness.seeds(random, pipe.seed),
        )

    def _source(self, pipe: Any) -> Source:
        if not self._lead:
            first = next(filter(operators.is_source, pipe._ops), pipe._ops[0])
            return Source(operators.site(first))
        label_nodes = {node.name for node in self._lead.operator.outputs[1:]}
        delivers_labels = any(
            samples.is_direct(way) and label_nodes & {n.name for n in [node, *_inputs(way)]}
            for node, way in zip(self._outputs, self._ways, strict=True)
        )
        return self._lead.describe(delivers_labels)

    @guarded
    def join(self, pipe: Any, iterator: str, reader_name: str | None, policy: str) -> None:
        """The reader that an iterator names is the one whose samples are counted."""
        changes: dict[str, Any] = {"iterator": iterator, "policy": policy}
        named = [reader for reader in self._readers if reader.operator.name == reader_name]
        if named and named[0] is not self._lead:
            self._lead = named[0]
            changes["source"] = self._source(pipe)
        self.passes.describe(**changes)

    @guarded
    def fed(self, name: str, batch: Any) -> None:
        if not self._lead and not self.passes.is_done:
            self._contents.fed(name, batch)

    def source_stopped(self, lost: int) -> None:
        self._lost, self._has_stopped = lost, True

    @guarded
    def fetched(self, pipe: Any, outputs: Any) -> None:
        if self.passes.is_done:
            return
        if not self._batches:
            self._look_at_first(pipe, outputs)
        self._batches += 1
        self._digest(outputs)
        batch = np.zeros(len(outputs[0]), evidence.SAMPLE)
        ids = (self._names if self._lead else self._contents).ids(outputs)
        labels = self._labels.read(outputs)
        is_named = ids is not None and len(ids) == len(batch)
        batch["id"] = ids if is_named else 0
        batch["label"] = evidence.NO_LABEL if labels is None else labels
        if self.has_iterator:
            self._held = batch, is_named
        elif self._lead:
            self.passes.add_from_stream(batch, is_named)
        else:
            self.passes.add(batch, is_named)

    @guarded
    def delivered(self, count: int | None, shard: int | None) -> None:
        """The iterator has handed on the batch that it last fetched, or the first `count` of it."""
        if self._held:
            (batch, is_named), self._held = self._held, None
            self.passes.add(batch[:count], is_named, shard)

    @guarded
    def ended(self, is_whole: bool) -> None:
        if self._has_stopped and not self._lead and self._contents.is_empty:
            self.ran_dry()  # the iterator's `size` is that of its source
        else:
            self.passes.end(is_whole)

    @guarded
    def ran_dry(self) -> None:
        """Its `external_source` has raised `StopIteration`, and the batches before have come."""
        self.passes.lost, self._lost, self._has_stopped = self._lost, 0, False
        self.passes.end(is_whole=not self._lead)

    def _look_at_first(self, pipe: Any, outputs: Any) -> None:
        own = self._outputs_of_lead()
        if self._lead:
            self._names = samples.Names([] if self._lead.why_unnamed else own, self._lead.root)
            self._note_the_unfollowed(self._lead, outputs)
        self._labels.choose(outputs, own)
        measured = [pixels.measured(i, outputs[i.output]) for i in self.passes.pipeline.images]
        is_tiny = not self._lead and self._contents.is_tiny
        self.passes.describe(images=measured, label_steps=self._labels.steps, is_tiny=is_tiny)
        for image in measured:
            if not any(image.offset):
                node, batch = self._outputs[image.output], outputs[image.output]
                for finding in pixels.blended(pipe, node, batch, self._contents.levels):
                    evidence.write(finding)

    def _outputs_of_lead(self) -> list[int]:
        """Those with the lead reader's samples in their order, or else those of its partner."""
        ranked = []
        for index, way in enumerate(self._ways):
            if "PermuteBatch" in map(operators.schema_name, way):
                continue
            sources = [reader for reader in self._readers if reader.operator in way]
            if not self._lead or sources == [self._lead]:
                ranked.append((0, index))
            elif sources and all(reader.records == self._lead.records for reader in sources):
                ranked.append((1, index))
        return [index for _, index in sorted(ranked)]

    def _note_the_unfollowed(self, lead: readers.Reader, outputs: Any) -> None:
        if self._names.ids(outputs) is None:
            cause = lead.why_unnamed or "no output keeps the names of the reader's samples"
            message = f"{cause}, so they are counted but not told apart"
            evidence.write(unchecked(AUDIT, operators.site(lead.operator), message))
        for reader in self._readers:
            if reader.records != lead.records:
                message = "this reader's epochs are not the pipeline's, so they are not counted"
                evidence.write(unchecked("epoch", operators.site(reader.operator), message))

    def _digest(self, outputs: Any) -> None:
        passes = self.passes
        may_repeat = passes.pipeline.random and not passes.pipeline.source.shuffles
        if may_repeat and passes.count < DIGESTED_SAMPLES:
            passes.digest = samples.checksum(outputs, passes.digest)[0]
        if self._notes_digests and self._digested <= _DIGESTED_BYTES * (self._batches - 1):
            digest, size = samples.checksum(outputs)
            self._digested += size
            evidence.write(Batch(passes.pipeline.name, self._batches, digest))


def _inputs(way: list[operators.Operator]) -> list[operators.Node]:
    return [node for operator in way for node in operator.inputs]


def _rank() -> int | None:
    """Its rank, if the process is known to share a job with others."""
    if RANK in os.environ:
        return int(os.environ[RANK])
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank()
    jax = sys.modules.get("jax._src.distributed")  # `jax.process_index` would start a backend
    if jax and jax.global_state.client:
        return jax.global_state.process_id
    rank = os.environ.get("RANK", "")
    return int(rank) if rank.isdigit() and "WORLD_SIZE" in os.environ else None
