"""Convert a model's trace with jax2onnx, and hold the file against the model in onnxruntime."""

import json
import pickle
from pathlib import Path

import jax
import jax2onnx
import numpy as np
import onnx
import onnxruntime

from dalisuite.errors import InputError
from dalisuite.formats.saved_model import Description, read_description
from dalisuite.in_image.inference.to_trace import (
    Reference,
    cannot_convert,
    reference_of,
)

_OPSET = 21
_TOLERANCE = 1e-4
"""As a share of the largest logit."""
_ROUNDING = 0.1
"""The same, between a model in bfloat16 and its float32 form."""


def main(folder: Path, out: Path, traced: Path | None = None) -> str:
    """Return what to tell the user of the comparison."""
    reference = pickle.loads(traced.read_bytes()) if traced else reference_of(folder)
    try:
        onnx.save(_convert(reference, read_description(folder)), out)
        logits = _logits_of(out, reference)
    except Exception as cause:
        raise cannot_convert(cause) from None
    is_widened = reference.trace.is_widened
    if is_widened:  # the model's own rounding would hide a small mistake of the converter
        _require_near(logits, jax.jit(lambda x: reference.trace(x))(reference.pixels), _TOLERANCE)
    error = _require_near(logits, reference.logits, _ROUNDING if is_widened else _TOLERANCE)
    why = ", since the file computes in float32 and the model in 16 bits" * is_widened
    return f"In onnxruntime, its logits were within {error:.1e} of the model's{why}."


def _require_near(logits: np.ndarray, wanted: np.ndarray, tolerance: float) -> float:
    error = float(np.abs(logits - wanted).max())
    if not error <= tolerance * max(1, np.abs(wanted).max()):
        raise InputError(
            f"in onnxruntime, the converted model's logits are up to {error:.2g} off the model's. "
            "Nothing was written; `dalisuite predict` still runs it"
        )
    return error


def _convert(reference: Reference, description: Description) -> onnx.ModelProto:
    model = jax2onnx.to_onnx(
        lambda pixels: reference.trace(pixels),
        [("batch", *description.input_shape)],
        model_name=description.model,
        opset=_OPSET,
        input_names=["pixels"],
        output_names=["logits"],
    )
    stored = description.preprocessing
    sizes = {"size": stored["packing"]["size"], "resize": stored["resize"], "crop": stored["crop"]}
    metadata = {
        "classes": description.classes,
        "preprocessing": sizes,
        "origin": description.origin,
    }
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    return model


def _logits_of(file: Path, reference: Reference) -> np.ndarray:
    """Over batches of three sizes."""
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    batches = np.split(reference.pixels, [1, 3])
    logits = np.concatenate([session.run(None, {"pixels": batch})[0] for batch in batches])
    if logits.shape != reference.logits.shape:
        raise ValueError(f"its logits have the shape {logits.shape}")
    return logits
