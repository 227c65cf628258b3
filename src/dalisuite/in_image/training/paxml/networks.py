"""A user's or a built-in Praxis layer as a template, and as a `Network`."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from praxis import base_layer, pax_fiddle

from dalisuite.errors import InputError
from dalisuite.in_image.training.network import Network, Variables


def template_of(
    model: Any, shape: tuple[int, ...], num_classes: int, arguments: dict[str, Any]
) -> pax_fiddle.Config:
    """`model` is a layer's class, a partial of one, or a function that returns a template."""
    if isinstance(model, functools.partial) and not model.args:
        model, arguments = model.func, model.keywords | arguments
    fields = {**arguments, "image_shape": shape, "num_classes": num_classes}
    template = None
    if isinstance(model, type) and issubclass(model, base_layer.BaseLayer):
        template = pax_fiddle.Config(model, **fields)
    elif callable(model) and not isinstance(model, type):
        template = model(**fields)
    if not isinstance(template, pax_fiddle.Config):
        raise InputError(
            "it is not a subclass of praxis.base_layer.BaseLayer; name one, "
            "or a function that returns the `pax_fiddle.Config` of one"
        )
    return template.clone().set(name="network")


def as_network(template: pax_fiddle.Config, shape: tuple[int, ...]) -> Network:
    layer = base_layer.instantiate(template)

    def init(key: jax.Array) -> Variables:
        with _mode(do_eval=False):
            made = layer.init(_streams(key), jnp.zeros((2, *shape)))
        return {"params": made.get(base_layer.PARAMS, {}), "stats": _stats(made)}

    def apply(variables: Variables, images: Any, _mask: Any, key: Any, spare: Any = 0) -> Any:
        weights = {base_layer.PARAMS: variables["params"], **variables["stats"]}
        streams = _streams(jax.random.key(spare) if key is None else key)
        with _mode(do_eval=key is None):
            logits, new = layer.apply(weights, images, rngs=streams, mutable=True)
        return logits, _stats(new)

    return Network(init, apply)


def _mode(do_eval: bool) -> Any:
    return base_layer.JaxContext.new_context(hparams=base_layer.JaxContext.HParams(do_eval=do_eval))


def _streams(key: jax.Array) -> dict[str, jax.Array]:
    return dict.fromkeys([base_layer.PARAMS, base_layer.RANDOM], jax.random.key_data(key))


def _stats(variables: Any) -> dict[str, Any]:
    return {base_layer.NON_TRAINABLE: variables.get(base_layer.NON_TRAINABLE, {})}
