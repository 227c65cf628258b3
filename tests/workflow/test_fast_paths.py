"""Large photos, bfloat16, and the recipe for eight GPUs."""

import json

import numpy as np
import pytest
import yaml
from PIL import Image
from using import RESNET, draw_shapes, require_the_runs_predictions, scored
from working import CHECKOUT, QUICK, Folder, run_tests, table


def test_large_photos_are_read_from_a_small_copy_and_predict_sees_the_same(tmp_path):
    head = {"dataset": "large", "pretrained": RESNET, "preprocess": {"crop": 64}, "epochs": 5}
    folder = Folder(tmp_path, {"head": head}, datasets={"large": {"train": "photos"}})
    draw_shapes(tmp_path / "photos", each=5)
    for number, file in enumerate(sorted(tmp_path.glob("photos/*/*"))):
        exif = Image.Exif()
        exif[274] = 6 if number % 3 == 0 else 1  # as from a phone that was held upright
        Image.open(file).resize((1200, 900) if number % 5 else (60, 50)).save(file, exif=exif)
    folder.run()
    run, test = folder.run_folder("head"), folder.results / "data/large/test"
    steps = json.loads((run / "model/model.json").read_text())["preprocessing"]
    assert steps["earlier"][-1]["shorter_side"] == steps["resize"] == 67
    assert {row["seen"] for row in table(folder.results, "data_audit")} == {"12", "3"}
    assert not list(run.rglob("data.mdb"))
    require_the_runs_predictions(run, scored(run, test, tmp_path / "photos"), tmp_path)
    assert "overlap: 12 of 15 scored images" in folder.suite("evaluate", run, "photos").stderr


@pytest.mark.parametrize("framework", ["flax", "paxml"])
def test_bfloat16_rounds_the_arithmetic_and_not_the_weights(tmp_path, framework):
    from safetensors.numpy import load_file

    wide = {**QUICK, "framework": framework, "epochs": 1, "optimizer": "sgd", "min_accuracy": 0}
    folder = Folder(tmp_path, {"wide": wide, "narrow": {**wide, "precision": "bfloat16"}})
    folder.run()
    wide, narrow = (
        load_file(folder.run_folder(name) / "model/model.safetensors")
        for name in ("wide", "narrow")
    )
    assert {tensor.dtype for tensor in narrow.values()} == {np.dtype("float32")}
    assert 1e-7 < max(abs(wide[name] - narrow[name]).max() for name in wide) < 1e-2


@pytest.mark.parametrize("image", ["flax", "paxml"])
def test_each_product_is_narrowed(image, tmp_path):
    run_tests(image, "test_precision.py", tmp_path)


@pytest.mark.slow
def test_the_imagenet_recipe_runs_at_a_toy_size(tmp_path):
    recipe = yaml.safe_load((CHECKOUT / "config/imagenet.yaml").read_text())
    folder = Folder(tmp_path, **recipe)
    for seed, split in enumerate(("train", "val")):
        draw_shapes(tmp_path / "data/imagenet" / split, each=6, seed=seed)
    preprocess = {**recipe["experiments"]["imagenet-resnet50"]["preprocess"], "crop": 32}
    folder.change("imagenet-resnet50", batch_size=16, epochs=1, preprocess=preprocess)
    folder.run()
    assert folder.rows()["imagenet-resnet50"]["devices"] == "8"
