"""Add a frozen backbone's features to batches, and keep those of pixels that cannot change."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from dalisuite.jobs.job import Job
from dalisuite.loading import Batch, BatchIterator, Preprocess
from dalisuite.loading.placement import place
from dalisuite.training.pretrained.finetuning import Finetuning

Extract = Callable[[np.ndarray, Any], np.ndarray]
"""From images, and the device to use, to their features."""

_extractors: dict[str, Extract] = {}


@dataclass(frozen=True)
class FeatureBatch(Batch):
    features: jax.Array | None = None


class WithFeatures:
    """A `BatchIterator` that delivers `FeatureBatch`es. The pixels stay, for the audit."""

    def __init__(self, iterator: BatchIterator, job: Job, layout: dict[str, Any]) -> None:
        self._iterator, self._placement = (
            iterator,
            place(layout.get("devices"), layout.get("sharding")),
        )
        self.extract = _extractors.setdefault(job.name, extractor(job))  # one compilation
        varies = job.settings.augment or iterator.preprocess.random_crop
        samples = 0 if iterator.is_training and varies else iterator.manifest.samples
        self._is_known = np.zeros(samples, bool)
        shape = (samples or 1, Finetuning.of(job).backbone.features)
        # In a file without a name, since a million images have up to 8 GB of features.
        with tempfile.TemporaryFile(dir=job.folder.parent) as file:
            self._known = np.memmap(file, np.float32, "w+", shape=shape)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._iterator, name)

    def __len__(self) -> int:
        return len(self._iterator)

    def __iter__(self) -> WithFeatures:
        return self

    def __next__(self) -> Batch:
        return self._with_features(next(self._iterator))

    def epoch(self) -> Iterator[Batch]:
        return map(self._with_features, self._iterator.epoch())

    def _with_features(self, batch: Batch) -> Batch:
        images, ids, mask = map(_by_device, (batch.images, batch.ids, batch.mask))
        parts = {
            shard: self._features(
                images[device], np.ravel(ids[device]), np.ravel(mask[device]), device
            )
            for device, shard in self._placement.shard_of.items()
        }
        return FeatureBatch(**vars(batch), features=self._placement.assemble(parts))

    def _features(self, images: Any, ids: np.ndarray, mask: np.ndarray, device: Any) -> np.ndarray:
        """Of one device's rows. Padding gets whatever is at hand, as it counts for nothing."""
        keeps = len(self._is_known) > 0
        features = np.array(self._known[ids if keeps else 0 * ids])
        wanted = mask & ~self._is_known[ids] if keeps else mask
        if wanted.any():
            pixels = np.asarray(images).reshape(len(ids), *images.shape[-3:])
            features[wanted] = self.extract(pixels[wanted], device)
            if keeps:
                self._known[ids[wanted]], self._is_known[ids[wanted]] = features[wanted], True
        return features


def _by_device(array: jax.Array) -> dict[Any, Any]:
    return {shard.device: shard.data for shard in array.addressable_shards}


def extractor(job: Job) -> Extract:
    tuning, preprocess = Finetuning.of(job), Preprocess(**job.preprocess)
    weights: dict[Any, Any] = {}

    @jax.jit
    def forward(weights: Any, images: jax.Array) -> jax.Array:
        return tuning.backbone(weights, preprocess.model_input(images, job.image_shape[-1]))

    def extract(images: np.ndarray, device: Any) -> np.ndarray:
        if device not in weights:
            weights[device] = jax.device_put(tuning.published, device)
        # One shape, so one compilation. A small one wastes little on the last few images.
        size = 4 if device.platform == "cpu" else 64
        padded = np.resize(images, (-(-len(images) // size), size, *images.shape[1:]))
        return np.concatenate([forward(weights[device], part) for part in padded])[: len(images)]

    return extract
