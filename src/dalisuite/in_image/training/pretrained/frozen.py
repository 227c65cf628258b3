"""Add a frozen backbone's features to batches, and keep those of pixels that cannot change."""

import functools
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from dalisuite.in_image.jobs.job import Job
from dalisuite.in_image.training.harness.checksums import in_place_of_pixels, sample_checksums
from dalisuite.in_image.training.precision import arithmetic
from dalisuite.in_image.training.pretrained.finetuning import Finetuning
from dalisuite.loading import Batch, BatchIterator, Preprocess

Extract = Callable[[jax.Array, np.ndarray], Any]
"""From one device's images, and which of them are wanted, to a row of features for each."""

_CPU_ROWS = 4


@dataclass(frozen=True)
class FeatureBatch(Batch):
    features: jax.Array | None = None


class WithFeatures:
    """A `BatchIterator` of `FeatureBatch`es. It reads no more images once it knows them all."""

    def __init__(self, iterator: BatchIterator, job: Job) -> None:
        self._iterator = iterator
        precision = job.settings.precision if iterator.is_training else None
        self.extract = extractor(job, precision)
        varies = job.settings.augment or iterator.preprocess.random_crop
        samples = 0 if iterator.is_training and varies else iterator.manifest.samples
        self._is_known, self._unknown = np.zeros(samples, bool), samples
        self._labels, self._checksums = np.zeros(samples, np.int32), np.zeros(samples, np.uint32)
        shape = (samples or 1, job.frozen_features or 1)
        # In a file without a name, since a million images have up to 8 GB of features.
        with tempfile.TemporaryFile(dir=job.folder.parent) as file:
            self._known = np.memmap(file, np.float32, "w+", shape=shape)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._iterator, name)

    def __len__(self) -> int:
        return len(self._iterator)

    def __next__(self) -> Batch:
        return self._with_features(next(self._iterator))

    def epoch(self) -> Iterator[Batch]:
        return map(self._with_features, self._iterator.epoch())

    def _with_features(self, batch: Batch) -> Batch:
        ids = {device: np.ravel(part) for device, part in _by_device(batch.ids).items()}
        if not len(self._is_known):
            images, masks = map(_by_device, (batch.images, batch.mask))
            found = {d: self.extract(images[d], np.ravel(masks[d])) for d in ids}
        else:
            if self._unknown:
                self._learn(batch, ids)
            found = {device: np.asarray(self._known[ids[device]]) for device in ids}
        parts = {shard: found[device] for device, shard in self._placement.shard_of.items()}
        return FeatureBatch(**vars(batch), features=self._placement.assemble(parts))

    def _learn(self, batch: Batch, ids: dict[Any, np.ndarray]) -> None:
        images, labels, masks = map(_by_device, (batch.images, batch.labels, batch.mask))
        wanted = {device: np.ravel(masks[device]) & ~self._is_known[ids[device]] for device in ids}
        # Every device gets its work before the first is waited for.
        started = {d: self.extract(images[d], rows) for d, rows in wanted.items() if rows.any()}
        for device, features in started.items():
            rows, own = wanted[device], np.asarray(labels[device]).reshape(len(ids[device]), -1)
            new, sums = ids[device][rows], sample_checksums(ids[device], images[device])
            self._known[new], self._is_known[new] = np.asarray(features)[rows], True
            self._labels[new] = (own.argmax(1) if self.is_training else own[:, 0])[rows]
            self._checksums[new] = np.asarray(sums)[rows, 1]
            self._unknown -= len(new)
        # Several processes would each come to know all images at another step, or never.
        if not self._unknown and hasattr(self._reader, "replay") and jax.process_count() == 1:
            self._reader.replay(in_place_of_pixels(self._checksums), self._labels)


def _by_device(array: jax.Array) -> dict[Any, Any]:
    return {shard.device: shard.data for shard in array.addressable_shards}


@functools.cache  # so that the splits share a compilation
def extractor(job: Job, precision: str | None) -> Extract:
    tuning, preprocess = Finetuning(job), Preprocess(**job.preprocess)
    weights_on = functools.cache(lambda device: jax.device_put(tuning.published, device))

    @jax.jit
    def forward(weights: Any, images: jax.Array) -> jax.Array:
        images = images.reshape(-1, *images.shape[-3:])
        with arithmetic(precision):
            return tuning.backbone(weights, preprocess.model_input(images, job.image_shape[-1]))

    def extract(images: jax.Array, wanted: np.ndarray) -> Any:
        (device,) = images.devices()
        if device.platform != "cpu":  # the pixels stay there, and nothing waits
            return forward(weights_on(device), images)
        # One shape, so one compilation. A small one wastes little on the last few images.
        pixels = np.asarray(images).reshape(-1, *images.shape[-3:])[wanted]
        parts = np.resize(pixels, (-(-len(pixels) // _CPU_ROWS), _CPU_ROWS, *pixels.shape[1:]))
        features = np.zeros((len(wanted), tuning.backbone.features), np.float32)
        if len(pixels):
            found = [forward(weights_on(device), part) for part in parts]
            features[wanted] = np.concatenate(found)[: len(pixels)]
        return features

    return extract
