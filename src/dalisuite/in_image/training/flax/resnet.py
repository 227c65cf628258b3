"""ResNet-18 and ResNet-50, with batch statistics over the real samples of the global batch."""

import jax
import jax.numpy as jnp
from flax import nnx

from dalisuite.in_image.training.resnet_parts import convolve, max_pool, moments


class MaskedBatchNorm(nnx.Module):
    """Unlike `nnx.BatchNorm`, it leaves padding out and spans all devices under pmap too."""

    def __init__(self, features: int, scale: float = 1.0) -> None:
        self.scale = nnx.Param(jnp.full(features, scale, jnp.float32))
        self.bias = nnx.Param(jnp.zeros(features))
        self.mean = nnx.BatchStat(jnp.zeros(features))
        self.variance = nnx.BatchStat(jnp.ones(features))
        self.use_running_average = False  # `train()` and `eval()` set these two
        self.pmap_axis: str | None = None

    def __call__(self, x: jax.Array, mask: jax.Array) -> jax.Array:
        mean, variance = self.mean[...], self.variance[...]
        if not self.use_running_average:
            mean, variance = moments(x, mask, self.pmap_axis)
            self.mean[...] = 0.9 * self.mean[...] + 0.1 * mean
            self.variance[...] = 0.9 * self.variance[...] + 0.1 * variance
        return (x - mean) * jax.lax.rsqrt(variance + 1e-5) * self.scale[...] + self.bias[...]


class ConvNorm(nnx.Module):
    """`nnx.Conv` only holds the kernel, since `convolve` is quicker on small images."""

    def __init__(
        self, ins: int, outs: int, kernel: int, stride: int, rngs: nnx.Rngs, scale: float = 1.0
    ) -> None:
        self.conv = nnx.Conv(ins, outs, (kernel, kernel), use_bias=False, rngs=rngs)
        self.stride = stride
        self.norm = MaskedBatchNorm(outs, scale)

    def __call__(self, x: jax.Array, mask: jax.Array) -> jax.Array:
        is_training = not self.norm.use_running_average
        return self.norm(convolve(x, self.conv.kernel[...], self.stride, is_training), mask)


class Block(nnx.Module):
    def __init__(self, ins: int, width: int, stride: int, bottleneck: bool, rngs: nnx.Rngs) -> None:
        self.outs = 4 * width if bottleneck else width
        if bottleneck:
            inner = [ConvNorm(ins, width, 1, 1, rngs), ConvNorm(width, width, 3, stride, rngs)]
        else:
            inner = [ConvNorm(ins, width, 3, stride, rngs)]
        self.inner = nnx.List(inner)
        # A scale of zero starts each block as the identity.
        self.last = ConvNorm(width, self.outs, 1 if bottleneck else 3, 1, rngs, scale=0.0)
        reshapes = stride > 1 or ins != self.outs
        self.shortcut = ConvNorm(ins, self.outs, 1, stride, rngs) if reshapes else None

    def __call__(self, x: jax.Array, mask: jax.Array) -> jax.Array:
        shortcut = x if self.shortcut is None else self.shortcut(x, mask)
        for layer in self.inner:
            x = nnx.relu(layer(x, mask))
        return nnx.relu(shortcut + self.last(x, mask))


class ResNet(nnx.Module):
    def __init__(
        self, shape: tuple[int, ...], num_classes: int, rngs: nnx.Rngs, depth: int
    ) -> None:
        self.stem = ConvNorm(shape[-1], 64, 7, 2, rngs)
        blocks, features = [], 64
        for stage, count in enumerate({18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}[depth]):
            for index in range(count):
                stride = 2 if stage > 0 and index == 0 else 1
                blocks.append(Block(features, 64 << stage, stride, depth == 50, rngs))
                features = blocks[-1].outs
        self.blocks = nnx.List(blocks)
        self.head = nnx.Linear(features, num_classes, rngs=rngs)

    def __call__(self, images: jax.Array, sample_mask: jax.Array) -> jax.Array:
        x = nnx.relu(self.stem(images, sample_mask))
        x = max_pool(x, is_training=not self.stem.norm.use_running_average)
        for block in self.blocks:
            x = block(x, sample_mask)
        return self.head(x.mean((1, 2)))
