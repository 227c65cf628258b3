"""The iterator that training uses, with its ids, mask, checkpoints and whole-shard shuffle."""

from __future__ import annotations

from workload import Batches, Workload

from dalisuite.loading import Preprocess, training_iterator


def batches(workload: Workload) -> Batches:
    preprocess = Preprocess(crop=workload.crop, dtype="uint8")
    iterator = training_iterator(
        workload.folder, workload.batch_size, preprocess=preprocess, threads=workload.threads
    )
    return ((batch.images, batch.labels) for batch in iterator)
