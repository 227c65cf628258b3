"""The shape of the small CNN, which Flax and Paxml share."""

import math

import jax
import jax.numpy as jnp


def fold(images: jax.Array) -> jax.Array:
    """Move each 2x2 patch into the channels.

    A 3x3 convolution after this equals a 6x6 one of stride 2, and XLA trains it several times
    faster on a CPU.
    """
    patches = _patches(images).swapaxes(2, 3)
    return patches.reshape(*patches.shape[:3], -1)


def max_pool(features: jax.Array) -> jax.Array:
    return _patches(features).max((2, 4))


def average_pool(features: jax.Array) -> jax.Array:
    """An odd last row or column is dropped. XLA trains this faster on a CPU than a window."""
    _, height, width, _ = features.shape
    return _patches(features[:, : height // 2 * 2, : width // 2 * 2]).mean((2, 4))


def _patches(x: jax.Array) -> jax.Array:
    count, height, width, channels = x.shape
    x = jnp.pad(x, ((0, 0), (0, height % 2), (0, width % 2), (0, 0)))
    return x.reshape(count, (height + 1) // 2, 2, (width + 1) // 2, 2, channels)


def plan_convolutions(shape: tuple[int, ...]) -> tuple[list[tuple[int, int, str]], int]:
    """Inputs, outputs and padding of each 3x3 convolution, and the features left after them.

    The first follows a `fold`, and each of the others a `max_pool`.
    """
    height, width, channels = shape[0], shape[1], 4 * shape[2]
    layers: list[tuple[int, int, str]] = []
    while not layers or max(height, width) > 7:
        height, width = math.ceil(height / 2), math.ceil(width / 2)
        padding = "VALID" if min(height, width) > 4 else "SAME"
        if padding == "VALID":
            height, width = height - 2, width - 2
        layers.append((channels, min(32 << len(layers), 128), padding))
        channels = layers[-1][1]
    return layers, height * width * channels
