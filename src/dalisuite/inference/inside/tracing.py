"""A model as a flat list of JAX primitives, which can be replayed on a batch of any size.

The converter never sees the model itself. It would stop at `len(images)` and at a nested `jit`,
and it swaps Flax's layers for versions of its own, which can compute something else.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from dalisuite.inference.inside.substitutes import SUBSTITUTES

BATCH = 100_003
"""The size that is traced. It is a prime, so that its multiples show which sizes follow it."""
_CALLS = {
    "jit",
    "pjit",
    "closed_call",
    "custom_jvp_call",
    "custom_vjp_call",
    "remat2",
    "checkpoint",
}
_SIZES = ("new_sizes", "shape", "limit_indices", "slice_sizes")


class Step(NamedTuple):
    name: str
    call: Callable[..., Any]
    inputs: list[int]
    outputs: list[int]
    params: dict[str, Any]


@dataclass(frozen=True)
class Trace:
    """Values are numbered, and the images are 0."""

    steps: list[Step]
    constants: dict[int, Any]
    result: int

    def __call__(self, images: jax.Array) -> jax.Array:
        values = {0: images, **self.constants}
        for step in self.steps:
            sizes = {key: step.params[key] for key in _SIZES if step.params.get(key)}
            for key, shape in sizes.items():
                sizes[key] = tuple(
                    n // BATCH * images.shape[0] if _follows(n) else n for n in shape
                )
            values.update(_evaluate(step._replace(params=step.params | sizes), values))
        return values[self.result]


def trace(function: Callable[[jax.Array], jax.Array], image_shape: Sequence[int]) -> Trace:
    with jax.disable_jit():  # which also unrolls loops
        closed = jax.make_jaxpr(function)(jax.ShapeDtypeStruct((BATCH, *image_shape), np.float32))
    steps: list[Step] = []
    constants: dict[int, Any] = {}
    numbers = itertools.count(1)

    def constant(value: Any) -> int:
        constants[number := next(numbers)] = value
        return number

    def flatten(jaxpr: Any, arguments: list[int]) -> list[int]:
        consts, jaxpr = getattr(jaxpr, "consts", []), getattr(jaxpr, "jaxpr", jaxpr)
        known = dict(zip(jaxpr.constvars, map(constant, consts), strict=True))
        known.update(zip(jaxpr.invars, arguments, strict=True))

        def number_of(atom: Any) -> int:
            is_literal = hasattr(atom, "val")
            return constant(np.asarray(atom.val, atom.aval.dtype)) if is_literal else known[atom]

        for equation in jaxpr.eqns:
            inputs, params = list(map(number_of, equation.invars)), dict(equation.params)
            if equation.primitive.name in _CALLS:
                outputs = flatten(params.get("jaxpr") or params["call_jaxpr"], inputs)
            else:
                outputs = [next(numbers) for _ in equation.outvars]
                steps.append(
                    Step(equation.primitive.name, equation.primitive.bind, inputs, outputs, params)
                )
            known.update(zip(equation.outvars, outputs, strict=True))
        return list(map(number_of, jaxpr.outvars))

    (result,) = flatten(closed, [0])
    return _folded(_needed(Trace(steps, constants, result)))


def _needed(whole: Trace) -> Trace:
    """Without what the result does not depend on, such as a model's random initial weights."""
    live, steps = {whole.result}, []
    for step in reversed(whole.steps):
        if live.intersection(step.outputs):
            live.update(step.inputs)
            steps.append(step)
    constants = {number: value for number, value in whole.constants.items() if number in live}
    return Trace(steps[::-1], constants, whole.result)


def _folded(whole: Trace) -> Trace:
    """With everything worked out that depends on the weights alone."""
    constants, steps = dict(whole.constants), []
    for step in whole.steps:
        sizes = (size for key in _SIZES for size in step.params.get(key) or ())
        if any(map(_follows, sizes)) or not constants.keys() >= set(step.inputs):
            steps.append(step)
        else:
            constants.update(_evaluate(step, constants))
    return _needed(Trace(steps, constants, whole.result))


def _follows(size: int) -> bool:
    return size > 0 and size % BATCH == 0


def _evaluate(step: Step, values: dict[int, Any]) -> dict[int, Any]:
    made = SUBSTITUTES.get(step.name, step.call)(
        *(values[number] for number in step.inputs), **step.params
    )
    return dict(zip(step.outputs, made if isinstance(made, list | tuple) else [made], strict=True))
