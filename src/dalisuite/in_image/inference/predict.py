"""The likeliest classes of a pack's images, read by the iterator that evaluation uses."""

import functools
import math
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

from dalisuite.formats.records import read_manifest
from dalisuite.in_image.inference.rebuilding import Loaded, load
from dalisuite.loading import evaluation_iterator

_VALUES_ON_CPU, _VALUES_ON_GPU, _BATCH_IMAGES = 1 << 20, 1 << 24, 256
_load_once = functools.cache(load)


def main(folder: Path, pack: Path, top: int) -> list[Any]:
    """Three columns: each image's likeliest labels, their probabilities, and its loss."""
    model = _load_once(folder)
    values = _VALUES_ON_CPU if jax.default_backend() == "cpu" else _VALUES_ON_GPU
    rows_that_fit = max(1, values // math.prod(model.description.input_shape))
    samples, reader = read_manifest(pack).samples, model.description.preprocessing["reader"]
    rows, answers = min(_BATCH_IMAGES, rows_that_fit, samples), []
    # On one device, both readers evaluate in the order of the ids, and pad at the end.
    for batch in evaluation_iterator(pack, rows, preprocess=model.preprocess, reader=reader):
        answers.append(_likeliest(model, top, model.weights, batch.images, batch.labels))
        jax.block_until_ready(answers[-3:-2])  # the device still has two batches to work on
    return [np.concatenate(parts)[:samples].tolist() for parts in zip(*answers, strict=True)]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _likeliest(model: Loaded, top: int, weights: Any, images: jax.Array, truths: jax.Array) -> Any:
    images = model.preprocess.model_input(images, model.description.input_shape[-1])
    logits = model.apply(weights, images).astype("float32")
    _, labels = jax.lax.top_k(logits, min(top, logits.shape[-1]))
    probabilities = jax.numpy.take_along_axis(jax.nn.softmax(logits), labels, -1)
    return labels, probabilities, optax.softmax_cross_entropy_with_integer_labels(logits, truths)
