"""What a run keeps beside its logs: the audit, digests and a delivered batch."""

import hashlib
import time
from typing import Any

import jax
import numpy as np

from dalisuite.common.files import replacing
from dalisuite.jobs.job import Job
from dalisuite.loading import Audit, Batch, BatchIterator
from dalisuite.loading.placement import to_host
from dalisuite.training.harness.trace import Trace, weights_digest

_IMAGES_SHOWN = 32


class Evidence:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._iterators: dict[str, BatchIterator] = {}
        self._audits: dict[str, Audit] = {}
        self._restored: dict[str, Any] = {}
        self._draws = dict.fromkeys(job.splits, 0)
        self._uncounted: list[tuple[str, int, Any, Any, Any]] = []
        self._trace = Trace(job)
        self._audit_s = 0.0

    def watch(self, split: str, iterator: BatchIterator) -> None:
        self._iterators[split], self._audits[split] = iterator, Audit(iterator)
        if split in self._restored:  # Paxml restores before it makes its evaluation inputs
            self._audits[split].set_state(self._restored[split])

    def starts_from(self, weights: Any) -> None:
        self._trace.initial_weights = weights_digest(weights)

    def delivered(self, split: str, batch: Batch) -> None:
        """Compare the first batch of passes 1, 2, 4, 8 and so on with the stored records."""
        passes, position = divmod(self._draws[split], len(self._iterators[split]))
        self._draws[split] += 1
        if split == "train":
            self._trace.drawn(batch)
        elif passes == 0:
            self._trace.evaluated(split, batch)
        has_pixels = batch.images.ndim > batch.ids.ndim  # a head that has its features needs none
        if has_pixels and position == 0 and (passes + 1).bit_count() == 1:
            start = time.perf_counter()
            self._audits[split].compare(batch)
            self._audit_s += time.perf_counter() - start
            if split == "train" and passes == 0:
                self._keep_batch(batch)

    def consumed(self, split: str, step: int, out: Any) -> None:
        """`out` is what the model's step returned of `loss.totals`."""
        self._uncounted.append((split, step, out["ids"], out["mask"], out.get("loss")))
        if len(self._uncounted) >= 64:  # reading each step's ids at once would stall the devices
            self._count(self._uncounted[:-3])

    def get_state(self) -> dict[str, Any]:
        self._count(self._uncounted[:])
        audits = {split: audit.get_state() for split, audit in self._audits.items()}
        return {**audits, "initial_weights": self._trace.initial_weights}

    def set_state(self, state: dict[str, Any]) -> None:
        self._restored = state
        self._trace.initial_weights = state.get("initial_weights")
        for split in state.keys() & self._audits.keys():
            self._audits[split].set_state(state[split])

    def finish(self, weights: Any) -> dict[str, Any]:
        self._count(self._uncounted[:])
        digest = hashlib.sha256()
        for leaf in jax.tree.leaves(weights):
            digest.update(to_host(leaf).tobytes())
        return {
            "audit": {split: audit.summary() for split, audit in self._audits.items()},
            "audit_s": self._audit_s,
            "weights_sha256": digest.hexdigest(),
            "digests": self._trace.summary(weights),
        }

    def _count(self, entries: list[tuple[str, int, Any, Any, Any]]) -> None:
        jax.block_until_ready([ids for _, _, ids, *_ in entries[-1:]])
        start = time.perf_counter()
        for split, step, ids, mask, _ in entries:
            self._audits[split].count(self._job.epoch_of(step), ids, mask)
        self._trace.write([(step, loss) for split, step, *_, loss in entries if split == "train"])
        del self._uncounted[: len(entries)]
        self._audit_s += time.perf_counter() - start

    def _keep_batch(self, batch: Batch) -> None:
        preprocess, channels = self._iterators["train"].preprocess, self._job.manifest.channels
        shown = tuple(np.argwhere(to_host(batch.mask))[:_IMAGES_SHOWN].T)
        mean, std = preprocess.statistics(channels)
        pixels = preprocess.model_input(to_host(batch.images)[shown], channels) * std + mean
        labels, ids = to_host(batch.labels)[shown].argmax(-1), to_host(batch.ids)[shown]
        if jax.process_index() == 0:
            with replacing(self._job.folder / "batch.npz") as scratch:
                images = pixels.round().clip(0, 255).astype(np.uint8)
                np.savez(scratch, images=images, labels=labels, ids=ids)
