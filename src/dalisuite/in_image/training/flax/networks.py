"""An NNX or a Linen model as a `Network`."""

import functools
import inspect
import re
from collections.abc import Callable, Container
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen, nnx

from dalisuite.errors import InputError
from dalisuite.in_image.training.network import Network, Variables
from dalisuite.in_image.training.patching import patched
from dalisuite.loading.seeding import seeded

_IN_TRAINING = {
    **dict.fromkeys(["train", "training", "is_train", "is_training"], True),
    **dict.fromkeys(["deterministic", "use_running_average"], False),
}
"""The names under which models take their mode."""
_NO_MODULE = "it is no subclass of flax.nnx.Module or flax.linen.Module, nor a function"


def as_network(
    model: Any,
    shape: tuple[int, ...],
    num_classes: int,
    arguments: dict[str, Any],
    axis: str | None,
    seed: int = 0,
) -> Network:
    """`model` is a class, or a function that makes a module. `axis` names pmap's devices."""
    if not callable(model) or isinstance(model, linen.Module | nnx.Module):
        raise InputError(f"{_NO_MODULE}; name the class, or a function that makes the model")
    inner = getattr(model, "func", model)
    is_linen = isinstance(inner, type) and issubclass(inner, linen.Module)

    def build(rngs: nnx.Rngs) -> Any:
        for_nnx = {} if is_linen else {"shape": shape, "rngs": rngs}
        return _made(functools.partial(model, **arguments), {"num_classes": num_classes, **for_nnx})

    # Each trace makes the model anew, and must draw the same constants from NumPy.
    @seeded(seed)
    def init(key: jax.Array) -> Variables:
        module = build(nnx.Rngs(key))
        if isinstance(module, nnx.Module):
            return _variables(module)
        module, named = _in_mode(module, False, jnp.ones(2, bool), arguments)
        with _without_sowing():
            stats = dict(module.init(key, jnp.zeros((2, *shape)), **named))
        stats.pop("perturbations", None)  # zeros for one batch size, which a model can do without
        return {"params": stats.pop("params", {}), "stats": stats}

    @seeded(seed)
    def apply(variables: Variables, images: Any, mask: Any, key: Any, spare: Any = 0) -> Any:
        is_training = key is not None
        key = key if is_training else jax.random.key(spare)
        # Under jit, the new weights that this makes are never computed. Its random streams are.
        module = build(rngs := nnx.Rngs(key))
        if isinstance(module, nnx.Module):
            nnx.update(module, variables["params"], variables["stats"])
            module.train(pmap_axis=axis) if is_training else module.eval()
            attributes = dict.fromkeys(["training", "is_training"], is_training)
            module.set_attributes(raise_if_not_found=False, **attributes)
            offered = {**_flags(is_training), "sample_mask": mask, "rngs": rngs}
            logits = module(images, **_among(_parameters(module), offered))
            return logits, _as_before(_variables(module)["stats"], variables["stats"])
        module, named = _in_mode(module, is_training, mask, arguments)
        with _without_sowing():
            return module.apply(
                {"params": variables["params"], **variables["stats"]},
                images,
                rngs={"params": key},  # every other stream falls back on it
                mutable=list(variables["stats"]),
                **named,
            )

    return Network(init, apply)


def _made(make: Callable[..., Any], offered: dict[str, Any]) -> Any:
    """A function may hand its arguments on, so only a call shows which of them it takes."""
    try:
        module = make(**offered)
    except TypeError as error:
        found = re.search(r"unexpected keyword argument '(\w+)'", str(error))
        if not found or found[1] not in offered:
            raise
        try:
            return _made(make, _among(offered.keys() - {found[1]}, offered))
        except TypeError as again:
            raise (error if f"'{found[1]}'" in str(again) else again) from None
    if not isinstance(module, linen.Module | nnx.Module):
        raise InputError(f"{_NO_MODULE} that makes one: it gives {type(module).__name__}")
    if isinstance(module, nnx.Module) and "rngs" not in offered:
        raise InputError(
            "it takes no argument 'rngs'; make its layers with that, so that the run's seed "
            "decides their weights and each step has its own dropout"
        )
    return module


def _flags(is_training: bool) -> dict[str, bool]:
    return {name: value == is_training for name, value in _IN_TRAINING.items()}


def _parameters(module: Any) -> Any:
    return inspect.signature(module.__call__).parameters


def _among(names: Container[str], offered: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in offered.items() if name in names}


def _in_mode(module: Any, is_training: bool, mask: Any, given: Container[str]) -> tuple[Any, Any]:
    """A Linen module takes its mode in a field or in the call, whose arguments come second."""
    flags, parameters = _flags(is_training), _parameters(module)
    named = _among(parameters, flags)
    fields = _among({name for name in module.__dataclass_fields__ if name not in given}, flags)
    if not (named or fields) and any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        named = {"train": is_training}
    # `merge_param` refuses a value that comes both ways.
    fields = {n: flag for n, flag in fields.items() if n not in named}
    return module.clone(**fields), named | _among(parameters, {"sample_mask": mask})


def _without_sowing() -> Any:
    """Sown values pile up in any collection that is mutable, as those of `stats` must be."""
    return patched(linen.Module, "sow", lambda *_, **__: False)


def _variables(model: nnx.Module) -> Variables:
    params, _, stats = nnx.state(model, nnx.Param, nnx.Any(nnx.RngState, nnx.Intermediate), ...)
    return {"params": nnx.to_pure_dict(params), "stats": nnx.to_pure_dict(stats)}


def _as_before(stats: Any, before: Any) -> Any:
    """Without what a call has sown."""
    if not isinstance(before, dict):
        return stats
    return {name: _as_before(stats[name], before[name]) for name in before if name in stats}


def on_whole_batches(network: Network, shape: tuple[int, ...]) -> Network:
    """Outside pmap a model sees the whole batch, so any axis of devices that it names, such as
    batch norm's `axis_name`, has the length 1."""

    def step(key: jax.Array) -> None:
        network.apply(network.init(key), jnp.zeros((2, *shape)), jnp.ones(2, bool), key)

    def bound(function: Callable[..., Any], *arguments: Any) -> Any:
        stacked = jax.vmap(lambda: function(*arguments), axis_name=axis, axis_size=1)()
        return jax.tree.map(lambda leaf: leaf[0], stacked)

    try:
        jax.eval_shape(step, jax.random.key(0))
        return network
    except NameError as error:
        if not (found := re.search(r"unbound axis name: ([\w-]+)", str(error))):
            raise
    axis = found[1]
    return Network(
        functools.partial(bound, network.init), functools.partial(bound, network.apply), axis
    )
