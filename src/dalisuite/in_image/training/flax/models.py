"""The Flax NNX models. Each takes normalised NHWC images and returns logits."""

import functools
import itertools
import math

import jax
from flax import nnx

from dalisuite.in_image.training.cnn_plan import fold, max_pool, plan_convolutions
from dalisuite.in_image.training.flax.resnet import ResNet


class MLP(nnx.Module):
    """The layers of DALI's Flax tutorial: 784, 1024, 1024 and 10 wide on MNIST."""

    def __init__(self, shape: tuple[int, ...], num_classes: int, rngs: nnx.Rngs) -> None:
        self.first = nnx.Linear(math.prod(shape), 1024, rngs=rngs)
        self.second = nnx.Linear(1024, 1024, rngs=rngs)
        self.head = nnx.Linear(1024, num_classes, rngs=rngs)

    def __call__(self, images: jax.Array) -> jax.Array:
        x = nnx.relu(self.first(images.reshape(len(images), -1)))
        return self.head(nnx.relu(self.second(x)))


class CNN(nnx.Module):
    """Convolutions that halve the image until it is small (two on MNIST), then a dense layer."""

    def __init__(self, shape: tuple[int, ...], num_classes: int, rngs: nnx.Rngs) -> None:
        layers, features = plan_convolutions(shape)
        self.convolutions = nnx.List(
            [nnx.Conv(ins, outs, (3, 3), padding=pad, rngs=rngs) for ins, outs, pad in layers]
        )
        self.dense = nnx.Linear(features, 128, rngs=rngs)
        self.head = nnx.Linear(128, num_classes, rngs=rngs)

    def __call__(self, images: jax.Array) -> jax.Array:
        x = nnx.relu(self.convolutions[0](fold(images)))
        for convolution in self.convolutions[1:]:
            x = nnx.relu(convolution(max_pool(x)))
        return self.head(nnx.relu(self.dense(x.reshape(len(x), -1))))


class WideCNN(nnx.Module):
    """Three padded convolutions with batch norm, dropout and a dense layer, for small images."""

    def __init__(
        self,
        shape: tuple[int, ...],
        num_classes: int,
        rngs: nnx.Rngs,
        width: int = 32,
        dropout: float = 0.2,
    ) -> None:
        widths = [4 * shape[2], width, 2 * width, 4 * width]
        self.convolutions = nnx.List(
            [
                nnx.Conv(ins, outs, (3, 3), use_bias=False, rngs=rngs)
                for ins, outs in itertools.pairwise(widths)
            ]
        )
        self.norms = nnx.List([nnx.BatchNorm(n, momentum=0.9, rngs=rngs) for n in widths[1:]])
        self.dropout = nnx.Dropout(dropout, rngs=rngs)
        features = math.ceil(shape[0] / 8) * math.ceil(shape[1] / 8) * widths[-1]
        self.dense = nnx.Linear(features, widths[-1], rngs=rngs)
        self.head = nnx.Linear(widths[-1], num_classes, rngs=rngs)

    def __call__(self, images: jax.Array) -> jax.Array:
        x = nnx.relu(self.norms[0](self.convolutions[0](fold(images))))
        for convolution, norm in zip(self.convolutions[1:], self.norms[1:], strict=True):
            x = nnx.relu(norm(max_pool(convolution(x))))
        return self.head(nnx.relu(self.dense(self.dropout(x.reshape(x.shape[0], -1)))))


MODELS = {
    "mlp": MLP,
    "cnn": CNN,
    "wide-cnn": WideCNN,
    "resnet18": functools.partial(ResNet, depth=18),
    "resnet50": functools.partial(ResNet, depth=50),
}
