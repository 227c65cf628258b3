"""DINOv2 and ViT, as a function of weights that have DINOv2's names in `transformers`."""

import itertools
import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from dalisuite.errors import InputError
from dalisuite.in_image.training.pretrained.backbone import Backbone, Training, standardised

Weights = Mapping[str, jax.Array]


def features(
    backbone: Backbone, weights: Weights, images: jax.Array, _: Training | None
) -> jax.Array:
    """The class token, and for DINOv2 the mean of the patch tokens beside it."""
    heads, epsilon = backbone.heads, backbone.epsilon

    def dense(name: str, x: jax.Array) -> jax.Array:
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(name: str, x: jax.Array) -> jax.Array:
        return standardised(x, epsilon) * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def attend(name: str, x: jax.Array) -> jax.Array:
        query, key, value = (
            dense(f"{name}.attention.{part}", x).reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        shares = jax.nn.softmax(query @ key.swapaxes(2, 3) / math.sqrt(key.shape[-1]))
        return dense(f"{name}.output.dense", (shares @ value).swapaxes(1, 2).reshape(x.shape))

    x = _tokens(weights, images)
    blocks = (f"encoder.layer.{index}" for index in itertools.count())
    for block in itertools.takewhile(lambda name: f"{name}.norm1.bias" in weights, blocks):
        attended = attend(f"{block}.attention", norm(f"{block}.norm1", x))
        x += attended * weights.get(f"{block}.layer_scale1.lambda1", 1)
        hidden = dense(f"{block}.mlp.fc1", norm(f"{block}.norm2", x))
        hidden *= 0.5 + 0.5 * jax.lax.erf(hidden / math.sqrt(2))  # the exact GELU
        x += dense(f"{block}.mlp.fc2", hidden) * weights.get(f"{block}.layer_scale2.lambda1", 1)
    x = norm("layernorm", x)
    return jnp.concatenate([x[:, 0], x[:, 1:].mean(1)], -1)[:, : backbone.features]


def _tokens(weights: Weights, images: jax.Array) -> jax.Array:
    kernel = weights["embeddings.patch_embeddings.projection.weight"]
    patch, width = len(kernel), kernel.shape[-1]
    count, side = images.shape[0], images.shape[1] // patch
    if not side:
        raise InputError(f"this backbone cuts patches of {patch} pixels; raise preprocess.crop")
    images = images[:, : side * patch, : side * patch]
    patches = images.reshape(count, side, patch, side, -1).swapaxes(2, 3)
    tokens = patches.reshape(count, side * side, -1) @ kernel.reshape(-1, width)
    tokens += weights["embeddings.patch_embeddings.projection.bias"]

    places = weights["embeddings.position_embeddings"][0]
    stored = math.isqrt(len(places) - 1)
    resample = _bicubic(stored, side)
    tokens += np.kron(resample, resample) @ places[1:]
    first = weights["embeddings.cls_token"] + places[0]
    return jnp.concatenate([jnp.broadcast_to(first, (count, 1, width)), tokens], 1)


def _bicubic(before: int, after: int) -> np.ndarray:
    """PyTorch's resampling as a matrix. `jax.image` has another kernel, and other edges."""
    centres = (np.arange(after) + 0.5) * before / after - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    d, a = np.abs(taps - centres[:, None]), -0.75
    shares = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    matrix = np.zeros((after, before), np.float32)
    np.add.at(matrix, (np.arange(after)[:, None], taps.clip(0, before - 1)), shares)
    return matrix
