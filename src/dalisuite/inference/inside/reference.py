"""What a conversion starts from and is held against, and its way from Paxml's JAX to Flax's."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import lax
from safetensors.numpy import load_file, save_file

from dalisuite.errors import InputError
from dalisuite.inference.inside.loading import load
from dalisuite.inference.inside.tracing import Step, Trace, trace, with_batch_named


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


def save_reference(folder: Path, target: Path) -> None:
    reference = reference_of(folder)
    steps = [[step.name, *step[2:]] for step in reference.trace.steps]
    arrays = {str(number): value for number, value in reference.trace.constants.items()}
    arrays |= {"pixels": reference.pixels, "logits": reference.logits}
    text = json.dumps([steps, reference.trace.result, reference.trace.is_widened], default=_plain)
    save_file({k: np.array(v, order="C") for k, v in arrays.items()}, target, {"trace": text})


def _plain(param: Any) -> Any:
    return param.tolist() if isinstance(param, np.generic | np.ndarray) else str(param)


def read_reference(file: Path) -> Reference:
    from safetensors import safe_open

    with safe_open(file, "numpy") as stored:
        steps, *rest = json.loads(stored.metadata()["trace"])
    arrays = load_file(file)
    pixels, logits = arrays.pop("pixels"), arrays.pop("logits")
    steps = [
        Step(name, _function(name), inputs, outputs, {k: _tuples(v) for k, v in params.items()})
        for name, inputs, outputs, params in steps
    ]
    return Reference(Trace(steps, {int(k): v for k, v in arrays.items()}, *rest), pixels, logits)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _convolve(x: Any, kernel: Any, dimension_numbers: Any, **params: Any) -> Any:
    numbers = lax.ConvDimensionNumbers(*dimension_numbers)
    return _given(lax.conv_general_dilated, x, kernel, dimension_numbers=numbers, **params)


def _function(name: str) -> Callable[..., Any]:
    """`jax.lax` has a function for most primitives, of the same name and arguments."""
    if name == "concatenate":
        return lambda *parts, dimension: lax.concatenate(parts, dimension)
    if name == "conv_general_dilated":
        return _convolve
    return lambda *inputs, **params: _given(getattr(lax, name), *inputs, **params)


def _given(function: Callable[..., Any], *inputs: Any, **params: Any) -> Any:
    known = inspect.signature(function).parameters.keys() - {"precision"}
    return function(*inputs, **{key: value for key, value in params.items() if key in known})
