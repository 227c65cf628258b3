"""Rebuild the model of a `model/` folder, in evaluation mode."""

import dataclasses
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
from flax.traverse_util import unflatten_dict
from safetensors.numpy import load_file

from dalisuite.errors import InputError
from dalisuite.formats.saved_model import WEIGHTS, Code, Description, read_description
from dalisuite.in_image.training.harness.own_code import import_file
from dalisuite.in_image.training.network import Network, by_name
from dalisuite.in_image.training.pretrained.backbone import Backbone, head
from dalisuite.loading import Preprocess

Apply = Callable[[Any, jax.Array], jax.Array]


@dataclass(frozen=True, eq=False)
class Loaded:
    description: Description
    weights: Any
    apply: Apply
    """From the weights and normalised images to logits."""

    @property
    def preprocess(self) -> Preprocess:
        stored = self.description.preprocessing
        return Preprocess(
            **{key: stored[key] for key in ("resize", "crop", "mean", "std", "dtype")}
        )

    def of_pixels(self, weights: Any, pixels: jax.Array) -> jax.Array:
        """The logits for float32 pixels from 0 to 255."""
        of_bytes = dataclasses.replace(self.preprocess, dtype="uint8")
        return self.apply(weights, of_bytes.model_input(pixels, pixels.shape[-1])).astype("float32")


def load(folder: Path) -> Loaded:
    description, tensors = read_description(folder), load_file(folder / WEIGHTS)
    try:
        if description.backbone:
            weights, apply = _pretrained(Backbone(**description.backbone), tensors)
        else:
            weights, apply = _with_weights(_network(folder, description), tensors)
        jax.eval_shape(apply, weights, jnp.zeros((1, *description.input_shape)))
    except Exception as error:
        cause = " ".join(str(error).split())[:600]
        raise InputError(
            f"the model {description.model} cannot be rebuilt ({type(error).__name__}: {cause}). "
            "If it was trained with other packages, name its config with --configfile"
        ) from None
    return Loaded(description, jax.device_put(weights), apply)


def _pretrained(backbone: Backbone, tensors: dict[str, Any]) -> tuple[Any, Apply]:
    def apply(weights: Any, images: jax.Array) -> jax.Array:
        return head(**weights["head"], features=backbone(weights["backbone"], images))

    return unflatten_dict(tensors, sep="/"), apply


def _with_weights(network: Network, tensors: dict[str, Any]) -> tuple[Any, Apply]:
    template = jax.eval_shape(network.init, jax.random.key(0))
    # Paxml's statistics are stored without `stats/`.
    names = [name if name in tensors else name.removeprefix("stats/") for name in by_name(template)]

    def apply(weights: Any, images: jax.Array) -> jax.Array:
        return network.apply(weights, images, jnp.ones(len(images), bool), None)[0]

    return jax.tree.unflatten(jax.tree.structure(template), [tensors[n] for n in names]), apply


def _network(folder: Path, description: Description) -> Network:
    framework = f"dalisuite.in_image.training.{description.framework}"
    networks = import_module(f"{framework}.networks")
    shape, seed = tuple(description.input_shape), description.origin.get("seed", 0)
    if description.code:
        module = _import_copy(folder, description.code, seed)
        model = getattr(module, description.model.rpartition(":")[2])
    else:
        model = import_module(f"{framework}.models").MODELS[description.model]
    arguments = model, shape, len(description.classes), description.model_args
    if description.framework == "paxml":
        return networks.as_network(networks.template_of(*arguments), shape)
    network = networks.as_network(*arguments, None, seed)
    return networks.on_whole_batches(network, shape) if description.code else network


def _import_copy(folder: Path, code: Code, seed: int) -> ModuleType:
    def find_spec(name: str, *_: Any) -> Any:
        """The model's copies come first, whatever its code does to `sys.path`."""
        home = code.modules.get(name)
        return home and PathFinder.find_spec(name, [str(folder / home)])

    sys.meta_path.insert(0, SimpleNamespace(find_spec=find_spec))
    with suppress(FileNotFoundError):
        os.chdir(folder / code.imports_from)  # for the files that it opens
    return import_file(folder / code.file, folder / code.imports_from, seed)
