"""What a conversion starts from and is held against, and its way from Paxml's JAX to Flax's."""

import dataclasses
import functools
import inspect
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import lax

from dalisuite.errors import InputError
from dalisuite.in_image.inference.rebuilding import load
from dalisuite.in_image.inference.tracing import Trace, trace, with_batch_named


@dataclass(frozen=True)
class Reference:
    trace: Trace
    pixels: np.ndarray
    logits: np.ndarray
    """From the model itself, and not from its trace."""


def reference_of(folder: Path) -> Reference:
    model = load(folder)
    pixels = _probes(*model.description.input_shape)
    logits = jax.jit(model.of_pixels)(model.weights, pixels)
    try:
        traced = trace(lambda images: model.of_pixels(model.weights, images), pixels.shape[1:])
    except Exception as error:
        raise cannot_convert(error) from None
    return Reference(traced, pixels, np.asarray(logits))


def cannot_convert(error: Exception) -> InputError:
    cause = with_batch_named(" ".join(str(error).split()))[:600]
    return InputError(
        f"the model cannot be converted to ONNX ({type(error).__name__}: {cause}). "
        "Nothing was written; `dalisuite predict` still runs it"
    )


def _probes(height: int, width: int, channels: int) -> np.ndarray:
    """Noise of several grains, then black and white, which show mistakes at the edges."""
    random, images = np.random.default_rng(0), []
    for grain in (1, 2, 4, 8, 16):
        coarse = random.integers(0, 256, (-(-height // grain), -(-width // grain), channels))
        images.append(coarse.repeat(grain, 0).repeat(grain, 1)[:height, :width])
    return np.array([*images, 0 * images[0], 0 * images[0] + 255], np.float32)


def main(folder: Path, target: Path) -> None:
    """Store a model's reference in a form that another version of JAX can replay."""
    reference = reference_of(folder)
    steps = [
        step._replace(call=functools.partial(_in_lax, step.name)) for step in reference.trace.steps
    ]
    constants = jax.device_get(reference.trace.constants)
    portable = dataclasses.replace(reference.trace, steps=steps, constants=constants)
    try:
        target.write_bytes(pickle.dumps(dataclasses.replace(reference, trace=portable)))
    except (TypeError, AttributeError, pickle.PicklingError) as error:
        raise cannot_convert(error) from None


def _in_lax(name: str, /, *inputs: Any, **params: Any) -> Any:
    """`jax.lax` has a function for most primitives, of the same name and arguments."""
    function = getattr(lax, name)
    known = inspect.signature(function).parameters.keys() - {"precision"}
    given = {key: value for key, value in params.items() if key in known}
    return function(inputs, **given) if name == "concatenate" else function(*inputs, **given)
