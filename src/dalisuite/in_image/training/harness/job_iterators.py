"""The iterators that a job's settings ask for."""

from collections.abc import Sequence
from typing import Any

from dalisuite.formats.records import SHUFFLE_BYTES
from dalisuite.in_image.jobs.job import Job
from dalisuite.in_image.training.harness import own_code, working_copy
from dalisuite.loading import (
    Batch,
    BatchIterator,
    Preprocess,
    evaluation_iterator,
    training_iterator,
)
from dalisuite.loading.augmentations import AUGMENTATIONS
from dalisuite.loading.sharding import over


def layout_for(devices: Sequence[Any], parallelism: str) -> dict[str, Any]:
    """The argument that makes an iterator deliver what the steps take."""
    if parallelism == "pmap":
        return {"devices": devices}
    return {"sharding": over(devices, "data")} if len(devices) > 1 else {}


def open_split(job: Job, split: str, **layout: Any) -> Any:
    """A `BatchIterator`. `layout` is its `devices` or `sharding`."""
    iterator = _of_images(job, split, **layout)
    if not job.frozen_features:
        return iterator
    from dalisuite.in_image.training.pretrained.frozen import WithFeatures

    return WithFeatures(iterator, job)


def _of_images(job: Job, split: str, **layout: Any) -> BatchIterator:
    settings, folder = job.settings, working_copy.folder_of(job, split)
    how = {"preprocess": Preprocess(**job.preprocess), "reader": settings.reader, **layout}
    if split != "train":
        return evaluation_iterator(folder, settings.batch_size, threads=job.threads, **how)
    with own_code.using(job, "augment", AUGMENTATIONS) as augment:
        iterator = training_iterator(
            folder,
            settings.batch_size,
            seed=job.seed,
            augment=augment,
            shuffle_bytes=SHUFFLE_BYTES,
            threads=job.threads,
            **how,
        )
    own_code.note(job, "augment", iterator._findings)
    return iterator


def model_input(job: Job, images: Any) -> Any:
    """What the model takes, from the `images` of `arrays_of`."""
    if job.frozen_features:
        return images
    return Preprocess(**job.preprocess).model_input(images, job.manifest.channels)


def arrays_of(batch: Batch) -> dict[str, Any]:
    """The part of a batch that a model's step takes."""
    images = getattr(batch, "features", batch.images)
    return {"images": images, "labels": batch.labels, "ids": batch.ids, "mask": batch.mask}
