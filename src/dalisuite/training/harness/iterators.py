"""The iterators that a job's settings ask for."""

import warnings
from contextlib import nullcontext
from typing import Any

from dalisuite.formats.records import SHUFFLE_BYTES
from dalisuite.jobs.job import Job
from dalisuite.loading import (
    Batch,
    BatchIterator,
    Preprocess,
    evaluation_iterator,
    training_iterator,
)
from dalisuite.loading.augmentations import AUGMENTATIONS
from dalisuite.loading.trial import DrawWarning
from dalisuite.training.harness import own_code, working_copy


def open_split(job: Job, split: str, **layout: Any) -> Any:
    """A `BatchIterator`. `layout` is its `devices` or `sharding`."""
    iterator = _of_images(job, split, **layout)
    if not job.frozen_features:
        return iterator
    from dalisuite.training.pretrained.features import WithFeatures

    return WithFeatures(iterator, job, layout)


def _of_images(job: Job, split: str, **layout: Any) -> BatchIterator:
    settings, folder = job.settings, working_copy.folder_of(job, split)
    how = {"preprocess": Preprocess(**job.preprocess), "reader": settings.reader, **layout}
    if split != "train":
        return evaluation_iterator(folder, settings.batch_size, threads=job.threads, **how)
    augment = settings.augment and own_code.load(job, "augment", AUGMENTATIONS)
    with own_code.blamed(job, "augment", augment) if augment else nullcontext():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DrawWarning)
            iterator = training_iterator(
                folder,
                settings.batch_size,
                seed=job.seed,
                augment=augment,
                shuffle_bytes=SHUFFLE_BYTES,
                threads=job.threads,
                **how,
            )
    for each in caught:
        if isinstance(each.message, DrawWarning):
            own_code.warn(job, [(each.message.kind, str(each.message))])
        else:
            warnings.showwarning(each.message, each.category, each.filename, each.lineno)
    return iterator


def arrays_of(batch: Batch) -> dict[str, Any]:
    """The part of a batch that a model's step takes."""
    images = getattr(batch, "features", batch.images)
    return {"images": images, "labels": batch.labels, "ids": batch.ids, "mask": batch.mask}
