"""The one thing that a training loop reports to. It audits the batches, and passes the rest on."""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import jax
import numpy as np

from dalisuite.common.files import replacing
from dalisuite.formats import overlap
from dalisuite.formats.saved_model import WEIGHTS
from dalisuite.in_image.jobs.installed import installed_packages
from dalisuite.in_image.jobs.job import Job
from dalisuite.in_image.training.harness.checksums import Checksums, weights_digest
from dalisuite.in_image.training.harness.job_iterators import open_split
from dalisuite.in_image.training.harness.meter import Meter
from dalisuite.in_image.training.harness.scores import Scores
from dalisuite.loading import Audit, Batch, BatchIterator
from dalisuite.loading.preprocess import as_pixels
from dalisuite.loading.sharding import to_host

_IMAGES_SHOWN = 32


class Observer:
    def __init__(self, job: Job) -> None:
        self.job, self.scores = job, Scores(job)
        self._meter, self._checksums = Meter(job), Checksums(job)
        self._iterators: dict[str, BatchIterator] = {}
        self._audits: dict[str, Audit] = {}
        self._restored: dict[str, Any] = {}
        self._draws = dict.fromkeys(job.splits, 0)
        self._uncounted: list[tuple[str, int, Any]] = []
        self._audit_s = 0.0
        self._initial_weights: str | None = None
        # Pretrained weights may be a run's model, which has trained on images of its own.
        self._inherited = overlap.trained_on(Path(job.weights, WEIGHTS)) if job.weights else set()

    def open(self, split: str, layout: dict[str, Any]) -> BatchIterator:
        iterator = open_split(self.job, split, **layout)
        self._iterators[split], self._audits[split] = iterator, Audit(iterator)
        if split in self._restored:  # Paxml restores before it makes its evaluation inputs
            self._audits[split].set_state(self._restored[split])
        return iterator

    def starts_from(self, weights: Any) -> None:
        """The weights before step 1."""
        self._initial_weights = weights_digest(weights)

    def draw(self, split: str, fetch: Callable[[], Batch]) -> Batch:
        """Fetch a batch. The first of passes 1, 2, 4, 8 and so on is compared with its records."""
        with self._meter.drawing() if split == "train" else nullcontext():
            batch = fetch()
        passes, position = divmod(self._draws[split], len(self._iterators[split]))
        self._draws[split] += 1
        if split == "train":
            self._checksums.drawn(batch)
        elif passes == 0:
            self._checksums.evaluated(split, batch)
        has_pixels = batch.images.ndim > batch.ids.ndim  # a head that has its features needs none
        if has_pixels and position == 0 and (passes + 1).bit_count() == 1:
            start = time.perf_counter()
            self._audits[split].compare(batch)
            self._audit_s += time.perf_counter() - start
            if split == "train" and passes == 0:
                self._keep_batch(batch)
        return batch

    def batches(self, split: str, source: Iterator[Batch]) -> Iterator[Batch]:
        """`draw`, as an iterator."""
        return iter(lambda: self.draw(split, source.__next__), None)

    def consumed(self, split: str, step: int, out: Any) -> None:
        """`out` is what the model's step returned of `loss.totals`."""
        self._uncounted.append((split, step, out))
        if len(self._uncounted) >= 64:  # reading each step's ids at once would stall the devices
            self._count(self._uncounted[:-3])
        if split == "train":
            self._meter.dispatched(step, out["loss"])
        else:
            self.scores.consumed(split, out)

    def get_state(self) -> dict[str, Any]:
        """What a checkpoint holds beside the model."""
        self._count(self._uncounted)
        audit = {
            **{split: each.get_state() for split, each in self._audits.items()},
            "initial_weights": self._initial_weights,
            "scores": self.scores.get_state(),
        }
        return {"iterator": self._iterators["train"].get_state(), "audit": audit}

    def set_state(self, state: dict[str, Any]) -> None:
        self._iterators["train"].set_state(state["iterator"])
        self._restored = state["audit"]
        self._initial_weights = self._restored["initial_weights"]
        self.scores.set_state(self._restored["scores"])
        for split in self._restored.keys() & self._audits.keys():
            self._audits[split].set_state(self._restored[split])

    def trained_on(self) -> set[bytes]:
        """The digests of the images that the weights have seen."""
        self._count(self._uncounted)
        is_whole = self.job.steps >= self.job.steps_per_epoch
        ids = np.flatnonzero(self._audits["train"]._seen | is_whole).tolist()
        return self._inherited.union(overlap.digests(self._iterators["train"].folder, ids))

    def finish(self, weights: Any) -> dict[str, Any]:
        """The run's part of `run.json`."""
        self._count(self._uncounted)
        if self._inherited:
            self._find_overlap()
        digest = hashlib.sha256()
        for leaf in jax.tree.leaves(weights):
            digest.update(to_host(leaf).tobytes())
        return {
            "backend": jax.default_backend(),
            "devices": jax.device_count(),
            "processes": jax.process_count(),
            "packages": installed_packages(),
            "audit": {split: audit.summary() for split, audit in self._audits.items()},
            "audit_s": self._audit_s,
            "weights_sha256": digest.hexdigest(),
            "digests": self._checksums.summary(self._initial_weights, weights),
            **self.scores.finish(),
            **self._meter.summary(),
        }

    def _find_overlap(self) -> None:
        for split in self.job.evaluation_splits:
            folder, held = self._iterators[split].folder, self._iterators[split].manifest.samples
            count = sum(each in self._inherited for each in overlap.digests(folder, range(held)))
            other = "the training data of the pretrained model"
            self.job.findings.extend(overlap.copies(count, held, split, other))

    def _count(self, entries: list[tuple[str, int, Any]]) -> None:
        jax.block_until_ready(entries[-1:])
        start = time.perf_counter()
        for split, step, out in entries:
            self._audits[split].count(self.job.epoch_of(step), out["ids"], out["mask"])
        self._checksums.write(
            [(step, out["loss"]) for split, step, out in entries if split == "train"]
        )
        del self._uncounted[: len(entries)]
        self._audit_s += time.perf_counter() - start

    def _keep_batch(self, batch: Batch) -> None:
        shown = tuple(np.argwhere(to_host(batch.mask))[:_IMAGES_SHOWN].T)
        images, labels, ids = (to_host(a)[shown] for a in (batch.images, batch.labels, batch.ids))
        pixels = as_pixels(images, self._iterators["train"].preprocess, self.job.manifest.channels)
        if jax.process_index() == 0:
            with replacing(self.job.folder / "batch.npz") as scratch:
                images = pixels.round().clip(0, 255).astype(np.uint8)
                np.savez(scratch, images=images, labels=labels.argmax(-1), ids=ids)
