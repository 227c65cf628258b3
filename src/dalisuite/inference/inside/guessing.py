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

_VALUES_ON_CPU, _VALUES_ON_GPU, _BATCH_IMAGES = 1 << 20, 1 << 24, 256


def guesser(folder: Path, top: int) -> Callable[[Path], list[Any]]:
    model = load(folder)
    shape, preprocess = model.description.input_shape, model.preprocess
    values = _VALUES_ON_CPU if jax.default_backend() == "cpu" else _VALUES_ON_GPU
    most = max(1, min(_BATCH_IMAGES, values // math.prod(shape)))

    @jax.jit
    def best(weights: Any, images: jax.Array, truths: jax.Array) -> Any:
        logits = model.apply(weights, preprocess.model_input(images, shape[-1])).astype("float32")
        labels = jax.lax.top_k(logits, min(top, logits.shape[-1]))[1]
        losses = -jax.numpy.take_along_axis(jax.nn.log_softmax(logits), truths[:, None], -1)[:, 0]
        return labels, jax.numpy.take_along_axis(jax.nn.softmax(logits), labels, -1), losses

    def guess(pack: Path) -> list[Any]:
        """For each image, the likeliest labels, their probabilities, and its own label's loss."""
        rows = min(most, read_manifest(pack).samples)
        reader, answers = model.description.preprocessing["reader"], []
        for batch in evaluation_iterator(pack, rows, preprocess=preprocess, reader=reader):
            answers.append((batch.ids, *best(model.weights, batch.images, batch.labels)))
            jax.block_until_ready(answers[-3:-2])  # the device still has two batches to work on
        columns = (np.concatenate(parts).tolist() for parts in zip(*answers, strict=True))
        guesses = {sample: found for sample, *found in zip(*columns, strict=True)}
        return [guesses[sample] for sample in sorted(guesses)]  # padding repeats a sample

    return guess
