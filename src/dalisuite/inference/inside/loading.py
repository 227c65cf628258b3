"""Rebuild the model of a `model/` folder, in evaluation mode."""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
from flax.traverse_util import unflatten_dict
from safetensors.numpy import load_file

from dalisuite.errors import InputError
from dalisuite.formats.saved_model import WEIGHTS, Description, read_description
from dalisuite.loading import Preprocess
from dalisuite.training.harness.model_folder import by_name
from dalisuite.training.harness.own_code import import_file
from dalisuite.training.pretrained.backbone import Backbone, head

Apply = Callable[[Any, jax.Array], jax.Array]


@dataclass(frozen=True)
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
        mean, std = self.preprocess.statistics(self.description.input_shape[-1])
        return self.apply(weights, (pixels - mean) * (1 / std)).astype(jnp.float32)


def load(folder: Path) -> Loaded:
    description, tensors = read_description(folder), load_file(folder / WEIGHTS)
    rebuild = {"flax": _flax, "paxml": _paxml}[description.framework]
    try:
        weights, apply = (_pretrained if description.backbone else rebuild)(
            folder, description, tensors
        )
        jax.eval_shape(apply, weights, jnp.zeros((1, *description.input_shape)))
    except Exception as error:
        cause = " ".join(str(error).split())[:600]
        raise InputError(
            f"the model {description.model} cannot be rebuilt ({type(error).__name__}: {cause}). "
            "If it was trained with other packages, name its config with --configfile"
        ) from None
    return Loaded(description, jax.device_put(weights), apply)


def _pretrained(_: Path, description: Description, tensors: dict[str, Any]) -> tuple[Any, Apply]:
    backbone = Backbone(**description.backbone or {})

    def apply(weights: Any, images: jax.Array) -> jax.Array:
        return head(**weights["head"], features=backbone(weights["backbone"], images))

    return unflatten_dict(tensors, sep="/"), apply


def _flax(folder: Path, description: Description, tensors: dict[str, Any]) -> tuple[Any, Apply]:
    from dalisuite.training.flax.models import MODELS
    from dalisuite.training.flax.networks import as_network, named_axis, with_axis

    model, shape = _model(folder, description, MODELS), tuple(description.input_shape)
    arguments, seed = description.model_args, description.origin.get("seed", 0)
    network = as_network(model, shape, len(description.classes), arguments, None, seed)
    if description.code:
        network = with_axis(network, named_axis(network, shape))
    template = jax.eval_shape(network.init, jax.random.key(0))
    leaves = [tensors[name] for name in by_name(template)]

    def apply(weights: Any, images: jax.Array) -> jax.Array:
        return network.apply(weights, images, jnp.ones(len(images), bool), None)[0]

    return jax.tree.unflatten(jax.tree.structure(template), leaves), apply


def _paxml(folder: Path, description: Description, tensors: dict[str, Any]) -> tuple[Any, Apply]:
    from praxis import base_layer

    from dalisuite.training.paxml.models import MODELS, template_of

    sizes = tuple(description.input_shape), len(description.classes)
    template = template_of(_model(folder, description, MODELS), *sizes, description.model_args)
    layer = base_layer.instantiate(template)

    def apply(weights: Any, images: jax.Array) -> jax.Array:
        keys = dict.fromkeys([base_layer.PARAMS, base_layer.RANDOM], jax.random.PRNGKey(0))
        mode = base_layer.JaxContext.HParams(do_eval=True)
        with base_layer.JaxContext.new_context(hparams=mode):
            return layer.apply(weights, images, rngs=keys, mutable=True)[0]

    return unflatten_dict(tensors, sep="/"), apply


def _model(folder: Path, description: Description, built_in: Mapping[str, Any]) -> Any:
    if not (code := description.code):
        return built_in[description.model]
    homes: Any = code.get("modules", {})

    def find_spec(name: str, *_: Any) -> Any:
        """The model's copies come first, whatever its code does to `sys.path`."""
        return PathFinder.find_spec(name, [str(folder / homes[name])]) if name in homes else None

    sys.meta_path.insert(0, SimpleNamespace(find_spec=find_spec))
    with suppress(FileNotFoundError):
        os.chdir(folder / code["imports_from"])  # for the files that it opens
    seed = description.origin.get("seed", 0)
    module = import_file(folder / code["file"], folder / code["imports_from"], seed)
    return getattr(module, description.model.rpartition(":")[2])
