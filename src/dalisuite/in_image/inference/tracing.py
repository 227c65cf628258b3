"""A model as a flat list of JAX primitives, which can be replayed on a batch of any size.

The converter never sees the model itself. It would stop at `len(images)` and at a nested `jit`,
and it swaps Flax's layers for versions of its own, which can compute something else.
"""

import dataclasses
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from dalisuite.in_image.inference.substitutes import SUBSTITUTES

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
_SIZES = ("new_sizes", "shape", "limit_indices", "slice_sizes", "reps")
_NARROW = ("bfloat16", "float16")
"""onnxruntime lacks most operators for these on a CPU, so a trace has float32 in their place."""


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
    is_widened: bool = False
    """The model computes with fewer bits than this does."""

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
    numbers, narrow = itertools.count(1), set()

    def widened(value: Any) -> Any:
        """An array or a primitive's parameter."""
        dtype = value if isinstance(value, np.dtype) else getattr(value, "dtype", None)
        if str(dtype) not in _NARROW:
            return value
        narrow.add(dtype)
        return np.asarray(value, np.float32) if hasattr(value, "dtype") else np.dtype(np.float32)

    def constant(value: Any) -> int:
        constants[number := next(numbers)] = widened(value)
        return number

    def flatten(jaxpr: Any, arguments: list[int]) -> list[int]:
        consts, jaxpr = getattr(jaxpr, "consts", []), getattr(jaxpr, "jaxpr", jaxpr)
        known = dict(zip(jaxpr.constvars, map(constant, consts), strict=True))
        known.update(zip(jaxpr.invars, arguments, strict=True))

        def number_of(atom: Any) -> int:
            is_literal = hasattr(atom, "val")
            return constant(np.asarray(atom.val, atom.aval.dtype)) if is_literal else known[atom]

        for equation in jaxpr.eqns:
            inputs = list(map(number_of, equation.invars))
            params = {key: widened(value) for key, value in equation.params.items()}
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
    return _folded(_needed(Trace(steps, constants, result, bool(narrow))))


def with_batch_named(message: str) -> str:
    """The traced size means nothing to a user, nor do the sizes that follow from it."""

    def named(match: re.Match[str]) -> str:
        times = round(int(match[0]) / BATCH)
        rest = int(match[0]) - times * BATCH
        if not times or abs(rest) > 2:
            return match[0]
        return f"{times}*" * (times > 1) + "batch" + f"{rest:+}" * bool(rest)

    return re.sub(r"(?<![\w.])\d+", named, message)


def _needed(whole: Trace) -> Trace:
    """Without what the result does not depend on, such as a model's random initial weights."""
    live, steps = {whole.result}, []
    for step in reversed(whole.steps):
        if live.intersection(step.outputs):
            live.update(step.inputs)
            steps.append(step)
    constants = {number: value for number, value in whole.constants.items() if number in live}
    return dataclasses.replace(whole, steps=steps[::-1], constants=constants)


def _folded(whole: Trace) -> Trace:
    """With everything worked out that depends on the weights alone."""
    constants, steps = dict(whole.constants), []
    for step in whole.steps:
        sizes = (size for key in _SIZES for size in step.params.get(key) or ())
        if any(map(_follows, sizes)) or not constants.keys() >= set(step.inputs):
            steps.append(step)
        else:
            constants.update(_evaluate(step, constants))
    return _needed(dataclasses.replace(whole, steps=steps, constants=constants))


def _follows(size: int) -> bool:
    return size > 0 and size % BATCH == 0


def _evaluate(step: Step, values: dict[int, Any]) -> dict[int, Any]:
    made = SUBSTITUTES.get(step.name, step.call)(
        *(values[number] for number in step.inputs), **step.params
    )
    return dict(zip(step.outputs, made if isinstance(made, list | tuple) else [made], strict=True))
