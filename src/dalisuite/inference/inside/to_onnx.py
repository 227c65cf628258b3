"""Convert a model's trace with jax2onnx, and hold the file against the model in onnxruntime."""

import json
from pathlib import Path

import jax2onnx
import numpy as np
import onnx
import onnxruntime

from dalisuite.errors import InputError
from dalisuite.formats.saved_model import Description, read_description
from dalisuite.inference.inside.reference import (
    Reference,
    cannot_convert,
    read_reference,
    reference_of,
)

_OPSET = 21
_TOLERANCE = 1e-4
"""As a share of the largest logit."""


def export(folder: Path, out: Path, traced: Path | None = None) -> float:
    """Return the largest difference in a logit."""
    reference = read_reference(traced) if traced else reference_of(folder)
    try:
        onnx.save(_convert(reference, read_description(folder)), out)
        error = difference(out, reference)
    except Exception as cause:
        raise cannot_convert(cause) from None
    if not error <= _TOLERANCE * max(1, np.abs(reference.logits).max()):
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


def difference(file: Path, reference: Reference) -> float:
    """Over batches of three sizes."""
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    batches = np.split(reference.pixels, [1, 3])
    logits = np.concatenate([session.run(None, {"pixels": batch})[0] for batch in batches])
    if logits.shape != reference.logits.shape:
        raise ValueError(f"its logits have the shape {logits.shape}")
    return float(np.abs(logits - reference.logits).max())
