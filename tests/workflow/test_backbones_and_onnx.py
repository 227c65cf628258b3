"""Start the tests of the backbones, their features and the ONNX conversion inside the images."""

import huggingface_hub
import pytest
from working import run_tests

from dalisuite.environments.weights.description import describe
from dalisuite.environments.weights.fetching import ensure_cached
from dalisuite.environments.weights.sources import source_of
from dalisuite.errors import InputError

NAMES = ["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "facebook/dinov2-small"]
NAMES += ["google/vit-base-patch16-224", "microsoft/resnet-50"]


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    top = tmp_path_factory.mktemp("published")
    for name in NAMES:
        folder, files = top / name.split("/")[1], ["*.json", "model.safetensors"]
        huggingface_hub.snapshot_download(name, allow_patterns=files, local_dir=folder)
        describe(folder, name, None).write(folder)
    return {"APPTAINERENV_PUBLISHED": str(top)}


@pytest.mark.parametrize("image", ["flax", pytest.param("paxml", marks=pytest.mark.slow)])
def test_a_frozen_backbone_runs_once_for_each_image(image, tmp_path):
    run_tests(image, "test_features.py", tmp_path)


def test_another_architecture_on_the_hub_is_refused_and_nothing_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("DALISUITE_CACHE", str(tmp_path))
    with pytest.raises(InputError, match="architecture DetrForObjectDetection"):
        ensure_cached(source_of("facebook/detr-resnet-50"))
    assert not [path for path in tmp_path.glob("weights/*") if path.is_dir()]


@pytest.mark.slow
def test_each_backbone_matches_its_publishers_implementation(published, tmp_path):
    run_tests("peers", "test_backbones.py", tmp_path, **published)


def test_a_bfloat16_model_and_a_tiled_token_convert_to_onnx(tmp_path):
    folders = {f"APPTAINERENV_{name}": str(tmp_path) for name in ("TRACES", "PUBLISHED")}
    chosen = {"APPTAINERENV_PYTEST_ADDOPTS": "-k 'Narrow or Token or message'"}
    run_tests("flax", "test_onnx.py", tmp_path / "flax", **folders, **chosen)


@pytest.mark.slow
def test_every_model_of_both_frameworks_converts_to_onnx(published, tmp_path):
    variables = {**published, "APPTAINERENV_TRACES": str(tmp_path / "traces")}
    run_tests("paxml", "test_onnx.py", tmp_path / "paxml", **variables)
    assert len(list(tmp_path.glob("traces/*/trace"))) >= 3
    run_tests("flax", "test_onnx.py", tmp_path / "flax", **variables)
