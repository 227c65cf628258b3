"""Every kind of model converts. The Paxml image goes first, and leaves its traces in $TRACES."""

import dataclasses
import importlib.util
import os
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

from dalisuite.common.files import write_json
from dalisuite.errors import InputError
from dalisuite.formats import saved_model
from dalisuite.in_image.training.harness.model_folder import write_weights
from dalisuite.in_image.training.harness.own_code import import_file

CHECKOUT, TRACES = Path(__file__).parents[2], Path(os.environ["TRACES"])
FRAMEWORK = "paxml" if importlib.util.find_spec("praxis") else "flax"
MODELS = importlib.import_module(f"dalisuite.in_image.training.{FRAMEWORK}.models").MODELS
OWN = {
    "flax": ["examples/own_model.py:Attention", "tests/own/nnx_model.py:Mixed"]
    + ["tests/own/linen_model.py:Normed", "tests/own/pooling.py:Pools"]
    + ["tests/own/shapes.py:Narrow", "tests/own/shapes.py:Token"],
    "paxml": ["tests/own/praxis_layer.py:Mixed"],
}
SHAPE = (36, 28, 3)

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
importlib.import_module("dalisuite").__path__.append(str(CHECKOUT / "src" / "dalisuite"))


def initial(model):
    if FRAMEWORK == "flax":
        from dalisuite.in_image.training.flax.networks import as_network

        return jax.eval_shape(as_network(model, SHAPE, 4, {}, None).init, jax.random.key(0))
    from praxis import base_layer, pax_fiddle

    layer = base_layer.instantiate(pax_fiddle.Config(model, image_shape=SHAPE, num_classes=4))
    with base_layer.JaxContext.new_context(hparams=base_layer.JaxContext.HParams(do_eval=True)):
        return jax.eval_shape(layer.init, jax.random.PRNGKey(0), np.zeros((1, *SHAPE), "f4"))


def saved(folder, name, variables=None, backbone=None):
    """A model folder. No weight is 0, since a layer that starts so would hide its mistakes."""
    file, _, short = name.rpartition(":")
    code = {"file": "code/model.py", "imports_from": "code"} if file else None
    (folder / "code").mkdir(parents=True)
    if file:
        shutil.copy(CHECKOUT / file, folder / code["file"])
    random = np.random.default_rng(0)

    def drawn(leaf):
        inputs = np.prod(leaf.shape[:-1])
        values = random.normal(0, inputs**-0.5, leaf.shape)
        return (values if leaf.ndim > 1 else random.uniform(0.3, 0.6, leaf.shape)).astype(
            leaf.dtype
        )

    if not backbone:
        known = vars(import_file(folder / code["file"], folder)) if file else MODELS
        variables = jax.tree.map(drawn, initial(known[short]))
    write_weights(folder / saved_model.WEIGHTS, variables)
    steps = {"packing": {"size": None}, "resize": None, "crop": None, "dtype": "float32"}
    steps |= {"mean": [0.4, 0.5, 0.6], "std": [0.2]}
    shape = (42, 42, 3) if backbone else SHAPE
    about = saved_model.Description(FRAMEWORK, name, {}, list("abcd"), shape, steps, "", {})
    about = dataclasses.replace(about, code=code, backbone=backbone)
    write_json(folder / saved_model.DESCRIPTION, dataclasses.asdict(about))
    return folder


def exported(folder, *trace):
    import onnxruntime

    from dalisuite.in_image.inference.to_onnx import main as export

    export(folder, folder / "out.onnx", *trace)
    session = onnxruntime.InferenceSession(folder / "out.onnx")
    pixels = np.random.default_rng(1).uniform(0, 255, (9, *session.get_inputs()[0].shape[1:]))
    (logits,) = session.run(None, {"pixels": pixels.astype("f4")})
    assert logits.shape == (9, 4) and logits.std(0).min() > 0


@pytest.mark.parametrize("name", [*MODELS, *OWN[FRAMEWORK]])
def test_a_model_converts(name, tmp_path):
    if FRAMEWORK == "flax":
        exported(saved(tmp_path, name))
    else:
        from dalisuite.in_image.inference.to_trace import main as save_reference

        folder = saved(TRACES / name.replace("/", "-"), name)
        save_reference(folder, folder / "trace")


if FRAMEWORK == "flax":

    @pytest.mark.parametrize("trace", sorted(TRACES.glob("*/trace")), ids=lambda p: p.parent.name)
    def test_a_trace_from_paxml_converts(trace):
        exported(trace.parent, trace)

    @pytest.mark.parametrize("folder", sorted(Path(os.environ["PUBLISHED"]).iterdir()), ids=str)
    def test_a_backbone_converts(folder, tmp_path):
        import json

        from dalisuite.in_image.training.pretrained.backbone import read_published

        backbone = json.loads((folder / "weights.json").read_text())["backbone"]
        kernel = np.random.default_rng(0).normal(0, 0.05, (backbone["features"], 4)).astype("f4")
        weights = {"backbone": read_published(backbone["kind"], folder / "model.safetensors")}
        weights["head"] = {"kernel": kernel, "bias": kernel[0]}
        exported(saved(tmp_path, folder.name, weights, backbone))

    def test_no_message_shows_the_traced_batch_size():
        from dalisuite.in_image.inference.to_trace import cannot_convert
        from dalisuite.in_image.inference.tracing import BATCH

        said = str(cannot_convert(TypeError(f"({BATCH}, 1, 16), ({16 * BATCH}, 250000)")))
        assert "(batch, 1, 16), (16*batch, 250000)" in said

    def test_a_file_that_disagrees_with_its_model_is_refused(tmp_path):
        with pytest.raises(InputError, match="off the model's. Nothing was written"):
            exported(saved(tmp_path, "tests/own/pooling.py:OtherWhenTraced"))
