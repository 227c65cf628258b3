"""Read the packs of tests/workflow/test_predicted_pixels.py as a run does and as `predict` does."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from dalisuite.formats.saved_model import Description
from dalisuite.in_image.inference.rebuilding import Loaded
from dalisuite.loading import Preprocess, evaluation_iterator


def model_inputs(folder, preprocess, steps):
    batch = next(evaluation_iterator(folder, 4, preprocess=preprocess, reader=steps["reader"]))
    images = preprocess.model_input(np.asarray(batch.images), steps["packing"]["channels"])
    weights = np.random.default_rng(0).random(images[0].size)
    return images[np.argsort(images.reshape(4, -1) @ weights)]  # a pack is shuffled


@pytest.mark.parametrize("seed", sorted(os.listdir(os.environ["CASES"]), key=int))
def test_predict_and_evaluation_deliver_the_same(seed):
    folder = Path(os.environ["CASES"], seed)
    case = json.loads((folder / "case.json").read_text())
    steps = case["preprocessing"]
    evaluated = model_inputs(case["packed"], Preprocess(**case["preprocess"]), steps)
    model = Loaded(Description("flax", "mlp", {}, [], [], steps, "", {}), None, None)
    for name in ("of source", "of pack"):
        predicted = model_inputs(folder / name, model.preprocess, steps)
        np.testing.assert_allclose(predicted, evaluated, atol=1e-5, err_msg=f"{name}: {case}")
