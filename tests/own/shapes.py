"""Flax models in the shapes that people write them, some with a fault that a check must find."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen, nnx


def flat(images):
    return images.reshape(len(images), -1)


class OwnFlag(nnx.Module):
    """Its flag overrules `train()` and `eval()`, and its default is wrong for one of the modes."""

    def __init__(self, shape, num_classes, rngs):
        self.norm = nnx.BatchNorm(int(np.prod(shape)), rngs=rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)
        self.head = nnx.Linear(int(np.prod(shape)), num_classes, rngs=rngs)

    def __call__(self, images, train=True):
        x = self.norm(flat(images), use_running_average=not train)
        return self.head(self.dropout(x, deterministic=not train))


class Deterministic(OwnFlag):
    def __call__(self, images, deterministic=True):
        return super().__call__(images, not deterministic)


class AlwaysRandom(OwnFlag):
    def __call__(self, images):
        return self.head(self.dropout(flat(images), deterministic=False))


class NeverLearnsStatistics(OwnFlag):
    def __call__(self, images):
        return super().__call__(images, train=False)


class Softmax(OwnFlag):
    def __call__(self, images):
        return nnx.softmax(self.head(flat(images)))


class LogSoftmax(OwnFlag):
    def __call__(self, images, train):
        return nnx.log_softmax(super().__call__(images, train))


class KnownStatistics(OwnFlag):
    """It keeps the pixels' mean, and a batch norm that was trained before and is frozen."""

    def __init__(self, shape, num_classes, rngs):
        super().__init__(shape, num_classes, rngs)
        self.mean = nnx.Variable(jnp.zeros(shape))
        self.norm.mean[...] += 0.3

    def __call__(self, images):
        return super().__call__(images - self.mean[...], train=False)


class SowsInNnx(OwnFlag):
    def __call__(self, images, train):
        self.sow(nnx.Variable, "seen", images.mean())
        return super().__call__(images, train)


class Normed(linen.Module):
    num_classes: int
    axis: str | None = None
    sows: bool = False
    dtype: type = jnp.float32

    @linen.compact
    def __call__(self, images, train=True):
        x = linen.BatchNorm(not train, axis_name=self.axis, dtype=self.dtype)(flat(images))
        if self.sows:
            self.sow("metrics", "mean", x.mean())
        x = linen.Dropout(0.5, deterministic=not train)(x)
        return linen.Dense(self.num_classes, dtype=self.dtype)(x)


WithAxis = functools.partial(Normed, axis="batch")
Sows = functools.partial(Normed, sows=True)
Narrow = functools.partial(Normed, dtype=jnp.bfloat16)


def factory(num_classes):
    return Normed(num_classes)


def nnx_factory(**arguments):
    return OwnFlag(**arguments)


class TwoHeads(linen.Module):
    num_classes: int

    @linen.compact
    def __call__(self, images, train):
        logits = linen.Dense(self.num_classes)(flat(images))
        return (logits, logits) if train else logits


class Token(linen.Module):
    num_classes: int

    @linen.compact
    def __call__(self, images, train):
        patches = images.reshape(len(images), -1, 4)
        token = jnp.tile(self.param("token", jax.random.normal, (1, 1, 4)), (len(images), 1, 1))
        return linen.Dense(self.num_classes)(flat(jnp.concatenate([token, patches], 1)))
