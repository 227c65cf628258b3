"""What the built-in ResNets and the pretrained ones share."""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp


def moments(x: jax.Array, mask: jax.Array, axis: str | None) -> tuple[jax.Array, jax.Array]:
    """Each channel's mean and variance over the real samples of all devices, which `axis` names."""
    mean = _masked_mean(x, mask, axis)
    return mean, _masked_mean(jnp.square(x - mean), mask, axis)


def _masked_mean(values: jax.Array, mask: jax.Array, axis: str | None) -> jax.Array:
    sums = (
        jnp.matmul(mask.astype(values.dtype), values.mean((1, 2)), precision="highest"),
        mask.sum(),
    )
    total, count = jax.lax.psum(sums, axis) if axis else sums
    return total / count


def convolve(x: jax.Array, kernel: jax.Array, stride: int, is_training: bool) -> jax.Array:
    """NHWC maps with a square HWIO kernel of an odd side, padded by half of that side."""
    on_cpu = jax.default_backend() == "cpu"
    # On a CPU, XLA's convolution over a tiny map is slow, and its gradient up to 40 times so.
    if on_cpu and x.shape[1] <= (8 if is_training else 2):
        return _as_product(x, kernel, stride)
    by_image = on_cpu and is_training and jax.device_count() == 1  # a loop cannot be sharded
    padding, axes = [(len(kernel) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
    seen = jax.lax.stop_gradient(kernel) if by_image else kernel
    maps = jax.lax.conv_general_dilated(x, seen, (stride,) * 2, padding, dimension_numbers=axes)
    return _with_kernel_gradient(stride, maps, x, kernel) if by_image else maps


def max_pool(x: jax.Array, is_training: bool) -> jax.Array:
    """Of 3 by 3 with a stride of 2, for maps after a ReLU, where a padding of zeros never wins."""
    x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    if not is_training:
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "VALID")
    # A window's gradient takes three times as long on a CPU, and on a GPU an older XLA refuses it
    # under `--xla_gpu_deterministic_ops`.
    for axis in (1, 2):
        shifted = (jax.lax.slice_in_dim(x, i, x.shape[axis] - 2 + i, 2, axis) for i in range(3))
        x = functools.reduce(jnp.maximum, shifted)
    return x


def _shifted(x: jax.Array, size: int, stride: int) -> list[jax.Array]:
    """The pixels that each place of a kernel meets."""
    count, height, width, channels = x.shape
    x = jnp.pad(x, [(0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)])
    steps = (1, stride, stride, 1)
    return [
        jax.lax.slice(x, (0, top, left, 0), (count, top + height, left + width, channels), steps)
        for top, left in itertools.product(range(size), repeat=2)
    ]


def _as_product(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    rows = jnp.concatenate(_shifted(x, len(kernel), stride), -1)
    product = rows.reshape(-1, rows.shape[-1]) @ kernel.reshape(-1, kernel.shape[-1])
    return product.reshape(*rows.shape[:3], -1)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _with_kernel_gradient(stride: int, maps: jax.Array, x: jax.Array, kernel: jax.Array) -> Any:
    return maps


def _backward(stride: int, saved: tuple[jax.Array, jax.Array], gradient: jax.Array) -> Any:
    """A product for each image stays in the CPU's cache, and is up to ten times as fast as XLA."""
    x, kernel = saved

    def add(total: jax.Array, one: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        planes = jnp.stack(_shifted(one[0].transpose(2, 0, 1)[..., None], len(kernel), stride))
        return total + planes.reshape(len(total), -1) @ one[1].reshape(-1, total.shape[1]), None

    total, _ = jax.lax.scan(
        add, jnp.zeros_like(kernel).reshape(-1, kernel.shape[-1]), (x, gradient)
    )
    return gradient, None, total.reshape(kernel.shape)


_with_kernel_gradient.defvjp(lambda _, maps, *saved: (maps, saved), _backward)
