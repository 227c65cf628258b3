"""The ResNets of timm and transformers, as a function of weights that have timm's names."""

import itertools
from collections.abc import Mapping

import jax

from dalisuite.in_image.training.pretrained.backbone import Backbone, Training
from dalisuite.in_image.training.resnet_parts import convolve, max_pool, moments


def features(
    _: Backbone, weights: Mapping[str, jax.Array], images: jax.Array, training: Training | None
) -> jax.Array:
    def layer(x: jax.Array, convolution: str, norm: str, stride: int) -> jax.Array:
        x = convolve(x, weights[f"{convolution}.weight"], stride, training is not None)
        return _batch_norm(weights, norm, x, training)

    x = max_pool(jax.nn.relu(layer(images, "conv1", "bn1", 2)), training is not None)
    depth = 3 if "layer1.0.conv3.weight" in weights else 2
    for stage in (1, 2, 3, 4):
        blocks = (f"layer{stage}.{index}" for index in itertools.count())
        for block in itertools.takewhile(lambda name: f"{name}.bn1.bias" in weights, blocks):
            stride, shortcut = 2 if stage > 1 and block.endswith(".0") else 1, x
            if f"{block}.downsample.0.weight" in weights:
                shortcut = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
            for n in range(1, depth + 1):
                x = layer(x, f"{block}.conv{n}", f"{block}.bn{n}", stride if n == depth - 1 else 1)
                x = jax.nn.relu(x + shortcut if n == depth else x)
    return x.mean((1, 2))


def _batch_norm(
    weights: Mapping[str, jax.Array], name: str, x: jax.Array, training: Training | None
) -> jax.Array:
    keys = f"{name}.running_mean", f"{name}.running_var"
    mean, variance = (weights[key] for key in keys)
    if training:
        mean, variance = moments(x, training.mask, training.axis)
        for key, value in zip(keys, (mean, variance), strict=True):
            training.statistics[key] = 0.9 * weights[key] + 0.1 * value
    scale = weights[f"{name}.weight"] * jax.lax.rsqrt(variance + 1e-5)
    return x * scale + (weights[f"{name}.bias"] - mean * scale)
