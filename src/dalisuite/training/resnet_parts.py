"""What the built-in ResNets and the pretrained ones share."""

import itertools

import jax
import jax.numpy as jnp


def masked_mean(values: jax.Array, mask: jax.Array, axis: str | None) -> jax.Array:
    """For each channel, over the real samples of all devices. `axis` names those under pmap."""
    sums = (
        jnp.matmul(mask.astype(values.dtype), values.mean((1, 2)), precision="highest"),
        mask.sum(),
    )
    total, count = jax.lax.psum(sums, axis) if axis else sums
    return total / count


def convolve(x: jax.Array, kernel: jax.Array, stride: int, is_training: bool) -> jax.Array:
    """NHWC maps with a square HWIO kernel of an odd side, padded by half of that side."""
    # On a CPU, XLA's convolution over a tiny map is slow, and its gradient up to 40 times so.
    if jax.default_backend() == "cpu" and x.shape[1] <= (8 if is_training else 2):
        return _as_product(x, kernel, stride)
    padding, axes = [(len(kernel) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=axes)


def _as_product(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    (count, height, width, channels), size = x.shape, len(kernel)
    x = jnp.pad(x, [(0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)])
    steps = (1, stride, stride, 1)
    shifted = [
        jax.lax.slice(x, (0, top, left, 0), (count, top + height, left + width, channels), steps)
        for top, left in itertools.product(range(size), repeat=2)
    ]
    rows = jnp.concatenate(shifted, -1).reshape(-1, size * size * channels)
    return (rows @ kernel.reshape(-1, kernel.shape[-1])).reshape(*shifted[0].shape[:3], -1)
