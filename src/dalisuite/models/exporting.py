"""Have the images convert a model to ONNX and check it, and only then write the file."""

import shutil
from pathlib import Path

from dalisuite.common.files import replacing
from dalisuite.common.text import printable
from dalisuite.errors import InputError
from dalisuite.models.saved import Model


def write_onnx(model: Model, out: Path) -> str:
    """Return what to tell the user."""
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise InputError(f"{out} is no name for an ONNX file; give one such as model.onnx")
    description, workers = model.description, model.workers
    made = workers.scratch / "model.onnx"
    # The converter does not run beside Paxml's JAX, so a Praxis layer crosses over as its trace.
    is_traced = description.framework == "paxml" and not description.backbone
    trace = [workers.scratch / "trace"] if is_traced else []
    if is_traced:
        workers.run("paxml", "to_trace", model.folder, *trace)
    comparison = workers.run("flax", "to_onnx", model.folder, made, *trace)
    with replacing(out) as scratch:
        shutil.copyfile(made, scratch)
    shape = ", ".join(map(str, description.input_shape))
    return (
        f"Wrote {printable(str(out))}. It takes float32 pixels from 0 to 255, of shape (batch, "
        f"{shape}). {comparison}"
    )
