"""The Praxis models."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import optax
from praxis import base_layer, base_model, pax_fiddle
from praxis.layers import activations, convolutions, linears
from praxis.py_utils import NestedMap

from dalisuite.loading import Preprocess
from dalisuite.training.cnn_plan import fold, max_pool, plan_convolutions


def _convolution(ins: int, outs: int, padding: str) -> pax_fiddle.Config:
    return pax_fiddle.Config(
        convolutions.Conv2D,
        filter_shape=(3, 3, ins, outs),
        filter_stride=(1, 1),
        padding=padding,
        bias=True,
        kernel_init=base_layer.WeightInit.Gaussian((9 * ins) ** -0.5),
    )


def _dense(ins: int, outs: int, activation: type = activations.ReLU) -> pax_fiddle.Config:
    return pax_fiddle.Config(
        linears.FeedForward,
        input_dims=ins,
        output_dims=outs,
        activation_tpl=pax_fiddle.Config(activation),
        weight_init=base_layer.WeightInit.Gaussian(ins**-0.5),
    )


def _average_pool(x: jax.Array) -> jax.Array:
    """Over 2x2 patches. On a CPU, XLA trains a reshape faster than Praxis's `Pooling`."""
    count, rows, columns = len(x), x.shape[1] // 2, x.shape[2] // 2
    return x[:, : 2 * rows, : 2 * columns].reshape(count, rows, 2, columns, 2, -1).mean((2, 4))


class Classifier(base_model.BaseModel):
    """The loss and the metrics. Subclasses supply `logits`."""

    image_shape: tuple[int, ...] = (28, 28, 1)
    num_classes: int = 10
    preprocess: Preprocess = Preprocess()
    label_smoothing: float = 0.0

    def logits(self, images: jax.Array) -> jax.Array:
        raise NotImplementedError

    def compute_predictions(self, input_batch: NestedMap) -> jax.Array:
        return self.logits(self.preprocess.model_input(input_batch.images, self.image_shape[-1]))

    def compute_loss(self, predictions: jax.Array, input_batch: NestedMap) -> tuple[Any, Any]:
        labels, mask = input_batch.labels, input_batch.mask
        if labels.ndim == 2:  # one-hot, so this is training
            labels, targets = labels.argmax(-1), optax.smooth_labels(labels, self.label_smoothing)
        else:
            targets = jax.nn.one_hot(labels, self.num_classes)
        count = mask.sum(dtype=jnp.float32)

        def weighted(values: jax.Array) -> tuple[jax.Array, jax.Array]:
            """Paxml averages batches and devices by this weight, so it counts real samples."""
            return jnp.where(mask, values, 0).sum() / jnp.maximum(count, 1), count

        metrics = NestedMap(
            loss=weighted(optax.softmax_cross_entropy(predictions, targets)),
            accuracy=weighted(predictions.argmax(-1) == labels),
        )
        return metrics, NestedMap(ids=input_batch.ids, mask=mask, labels=labels, logits=predictions)


class CNN(Classifier):
    """The layers of the Flax CNN."""

    def setup(self) -> None:
        layers, features = plan_convolutions(self.image_shape)
        self.create_children("convolutions", [_convolution(*layer) for layer in layers])
        self.create_child("dense", _dense(features, 128))
        self.create_child("head", _dense(128, self.num_classes, activations.Identity))

    def logits(self, images: jax.Array) -> jax.Array:
        x = jax.nn.relu(self.convolutions[0](fold(images)))
        for convolution in self.convolutions[1:]:
            x = jax.nn.relu(convolution(max_pool(x)))
        return self.head(self.dense(x.reshape(len(x), -1)))


class PooledCNN(Classifier):
    """The layers of DALI's Paxml tutorial: two convolutions, each with average pooling."""

    def setup(self) -> None:
        height, width, channels = self.image_shape
        layers = [_convolution(channels, 32, "SAME"), _convolution(32, 64, "SAME")]
        self.create_children("convolutions", layers)
        self.create_child("dense", _dense((height // 4) * (width // 4) * 64, 256))
        self.create_child("head", _dense(256, self.num_classes, activations.Identity))

    def logits(self, images: jax.Array) -> jax.Array:
        x = images
        for convolution in self.convolutions:
            x = _average_pool(jax.nn.relu(convolution(x)))
        return self.head(self.dense(x.reshape(len(x), -1)))


MODELS = {"cnn": CNN, "pooled-cnn": PooledCNN}
