"""A model of any framework as two pure functions, which is all that checks and steps need."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax

Variables = dict[str, Any]
"""`params`, which the optimiser changes, and `stats`, which the model changes itself."""


@dataclass(frozen=True)
class Network:
    init: Callable[[jax.Array], Variables]
    apply: Callable[..., tuple[jax.Array, Any]]
    """From variables, images, mask and key to logits and new stats. Evaluation has no key, and
    may have a `spare` seed after that, for a model that draws even then."""
    axis: str | None = None
    """The name that pmap must give the devices, if the model has one of its own for them."""


def by_name(variables: Any) -> dict[str, Any]:
    """Each leaf under its path, as in `params/head/kernel`."""
    leaves = jax.tree_util.tree_leaves_with_path(variables)
    return {"/".join(map(_name_of, path)): leaf for path, leaf in leaves}


def _name_of(step: Any) -> str:
    return str(next(getattr(step, name) for name in ("key", "idx", "name") if hasattr(step, name)))
