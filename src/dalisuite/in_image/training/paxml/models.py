"""The Praxis models. Each takes normalised NHWC images and returns logits."""

import jax
from praxis import base_layer, pax_fiddle
from praxis.layers import activations, convolutions, linears

from dalisuite.in_image.training.cnn_plan import average_pool, fold, max_pool, plan_convolutions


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


class CNN(base_layer.BaseLayer):
    """The layers of the Flax CNN."""

    image_shape: tuple[int, ...] = (28, 28, 1)
    num_classes: int = 10

    def setup(self) -> None:
        layers, features = plan_convolutions(self.image_shape)
        self.create_children("convolutions", [_convolution(*layer) for layer in layers])
        self.create_child("dense", _dense(features, 128))
        self.create_child("head", _dense(128, self.num_classes, activations.Identity))

    def __call__(self, images: jax.Array) -> jax.Array:
        x = jax.nn.relu(self.convolutions[0](fold(images)))
        for convolution in self.convolutions[1:]:
            x = jax.nn.relu(convolution(max_pool(x)))
        return self.head(self.dense(x.reshape(len(x), -1)))


class PooledCNN(CNN):
    """The layers of DALI's Paxml tutorial: two convolutions, each with average pooling."""

    def setup(self) -> None:
        height, width, channels = self.image_shape
        layers = [_convolution(channels, 32, "SAME"), _convolution(32, 64, "SAME")]
        self.create_children("convolutions", layers)
        self.create_child("dense", _dense((height // 4) * (width // 4) * 64, 256))
        self.create_child("head", _dense(256, self.num_classes, activations.Identity))

    def __call__(self, images: jax.Array) -> jax.Array:
        x = images
        for convolution in self.convolutions:
            x = average_pool(jax.nn.relu(convolution(x)))
        return self.head(self.dense(x.reshape(len(x), -1)))


MODELS = {"cnn": CNN, "pooled-cnn": PooledCNN}
