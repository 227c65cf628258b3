"""From images to features with published weights, and from features to logits."""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np

from dalisuite.formats.backbones import BACKBONES, own_name


@dataclass(frozen=True)
class Training:
    """Makes batch norm use the batch, and collects its new running statistics."""

    mask: jax.Array
    axis: str | None
    """Names the devices under pmap."""
    statistics: dict[str, jax.Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Backbone:
    kind: str
    features: int
    mean: Sequence[float]
    std: Sequence[float]
    heads: int = 0
    epsilon: float = 0.0

    def __call__(
        self, weights: Mapping[str, Any], images: jax.Array, training: Training | None = None
    ) -> jax.Array:
        """Colour images come normalised. Grey ones come from 0 to 1, and get their colours here."""
        if images.shape[-1] == 1:
            images = (images - np.array(self.mean, "f4")) / np.array(self.std, "f4")
        module = importlib.import_module(f"{__package__}.{BACKBONES[self.kind].module}")
        return module.features(self, weights, images, training)


def standardised(x: jax.Array, epsilon: float) -> jax.Array:
    x = x - x.mean(-1, keepdims=True)
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + epsilon)


def head(kernel: Any, bias: Any, features: jax.Array) -> jax.Array:
    """Each image's features are standardised, so that one learning rate suits every backbone."""
    return standardised(features, 1e-6) @ kernel + bias


def read_published(kind: str, file: Path) -> dict[str, np.ndarray]:
    """The backbone's tensors as float32, with the kernels' inputs before their outputs."""
    from safetensors.numpy import load_file

    weights = {}
    for stored_name, tensor in load_file(file).items():
        if not (name := own_name(kind, stored_name)):
            continue
        is_ours = stored_name.startswith("backbone/")  # a run's `model/` has them turned already
        if name.endswith(".weight") and tensor.ndim > 1 and not is_ours:
            tensor = tensor.transpose(*range(2, tensor.ndim), 1, 0)
        weights[name] = np.ascontiguousarray(tensor, np.float32)
    return weights
