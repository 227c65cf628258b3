"""An NNX or a Linen model as two pure functions, which is all that the steps need to know."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
from flax import linen, nnx

from dalisuite.errors import InputError

Variables = dict[str, Any]
"""`params`, which the optimiser changes, and `stats`, which the model changes itself."""


@dataclass(frozen=True)
class Network:
    init: Callable[[jax.Array], Variables]
    apply: Callable[..., tuple[jax.Array, Any]]
    """From variables, images, mask and key to logits and new stats. Evaluation has no key."""


def as_network(
    model: Any,
    shape: tuple[int, ...],
    num_classes: int,
    arguments: dict[str, Any],
    axis: str | None,
) -> Network:
    """`model` is a class. `axis` names the devices under pmap."""
    if isinstance(model, type) and issubclass(model, linen.Module):
        return _from_linen(model(num_classes=num_classes, **arguments), shape)
    if not callable(model):
        raise InputError("it is not a subclass of flax.nnx.Module or flax.linen.Module")
    return _from_nnx(
        lambda rngs: model(shape=shape, num_classes=num_classes, rngs=rngs, **arguments), axis
    )


def _from_nnx(build: Callable[[nnx.Rngs], Any], axis: str | None) -> Network:
    def init(key: jax.Array) -> Variables:
        return _variables(build(nnx.Rngs(key)))

    def apply(
        variables: Variables, images: jax.Array, mask: jax.Array, key: jax.Array | None
    ) -> Any:
        # Under jit, the new weights that this makes are never computed. Its random streams are.
        model = build(nnx.Rngs(0 if key is None else key))
        nnx.update(model, variables["params"], variables["stats"])
        model.eval() if key is None else model.train(pmap_axis=axis)
        logits = model(images, **_mask_if_wanted(model, mask))
        return logits, _variables(model)["stats"]

    return Network(init, apply)


def _variables(model: Any) -> Variables:
    if not isinstance(model, nnx.Module):
        raise InputError("it is not a subclass of flax.nnx.Module or flax.linen.Module")
    params, _, stats = nnx.state(model, nnx.Param, nnx.Any(nnx.RngState, nnx.Intermediate), ...)
    return {"params": nnx.to_pure_dict(params), "stats": nnx.to_pure_dict(stats)}


def _from_linen(model: linen.Module, shape: tuple[int, ...]) -> Network:
    def init(key: jax.Array) -> Variables:
        images, mask = jax.numpy.zeros((2, *shape)), jax.numpy.ones(2, bool)
        stats = dict(model.init(key, images, train=False, **_mask_if_wanted(model, mask)))
        return {"params": stats.pop("params", {}), "stats": stats}

    def apply(
        variables: Variables, images: jax.Array, mask: jax.Array, key: jax.Array | None
    ) -> Any:
        return model.apply(
            {"params": variables["params"], **variables["stats"]},
            images,
            train=key is not None,
            rngs=None if key is None else {"params": key},  # every other stream falls back on it
            mutable=list(variables["stats"]),
            **_mask_if_wanted(model, mask),
        )

    return Network(init, apply)


def _mask_if_wanted(model: Any, mask: jax.Array) -> dict[str, jax.Array]:
    wanted = "sample_mask" in inspect.signature(model.__call__).parameters
    return {"sample_mask": mask} if wanted else {}
