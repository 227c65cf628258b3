"""The likeliest classes of a pack's images, read by the iterator that evaluation uses."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from dalisuite.formats.records import read_manifest
from dalisuite.inference.inside.loading import load
from dalisuite.loading import evaluation_iterator

_BATCH_VALUES, _BATCH_IMAGES = 1 << 20, 256


def guesser(folder: Path, top: int) -> Callable[[Path], list[Any]]:
    model = load(folder)
    shape, preprocess = model.description.input_shape, model.preprocess
    most = max(1, min(_BATCH_IMAGES, _BATCH_VALUES // math.prod(shape)))

    @jax.jit
    def best(weights: Any, images: jax.Array, truths: jax.Array) -> Any:
        logits = model.apply(weights, preprocess.model_input(images, shape[-1])).astype("float32")
        labels = jax.lax.top_k(logits, min(top, logits.shape[-1]))[1]
        losses = -jax.numpy.take_along_axis(jax.nn.log_softmax(logits), truths[:, None], -1)[:, 0]
        return labels, jax.numpy.take_along_axis(jax.nn.softmax(logits), labels, -1), losses

    def guess(pack: Path) -> list[Any]:
        """For each image, the likeliest labels, their probabilities, and its own label's loss."""
        guesses: dict[int, Any] = {}
        rows, reader = (
            min(most, read_manifest(pack).samples),
            model.description.preprocessing["reader"],
        )
        for batch in evaluation_iterator(pack, rows, preprocess=preprocess, reader=reader):
            parts = (batch.ids, *best(model.weights, batch.images, batch.labels))
            for sample, *found in zip(*(np.asarray(part).tolist() for part in parts), strict=True):
                guesses[sample] = found  # padding repeats a sample
        return [guesses[sample] for sample in sorted(guesses)]

    return guess
