"""Which weights `pretrained` takes, what it makes of their configs, and how it refuses others."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from dalisuite.config.planner import Planner
from dalisuite.config.resolving import resolve
from dalisuite.environments import cache
from dalisuite.environments.weights import description, fetching
from dalisuite.environments.weights.sources import source_of
from dalisuite.errors import InputError
from dalisuite.formats.runs import NOT_FETCHED

INPUTS = {"input_size": [3, 160, 160], "crop_pct": 0.875, "mean": [0.5] * 3, "std": [0.25] * 3}
CONFIG = {"architecture": "resnet18", "pretrained_cfg": INPUTS}


@pytest.fixture
def weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DALISUITE_CACHE", str(tmp_path / "cache"))
    folder = tmp_path / "my weights"
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG))
    save_tensors(folder)
    return folder


def save_tensors(folder, value=0.0, more=(), first=0):
    names = [*description.architecture(folder, "").tensors[first:], "fc.weight", *more]
    save_file({name: np.full(1, value) for name in names}, folder / "model.safetensors")


def planner(**settings):
    return Planner(resolve({"experiments": {"e": {"dataset": "mnist", **settings}}}), 0)


def test_a_folder_is_described_by_its_own_config_and_card(weights):
    assert source_of("my weights").local.licence == "not stated"
    (weights / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n# A model\n")
    fetching.provide(source := source_of("my weights"))
    record = json.loads((weights.parent / source.folder / "weights.json").read_text())
    assert (record["crop"], record["resize"], record["licence"]) == (160, 182, "cc-by-nc-4.0")
    assert record["backbone"]["std"] == [0.25] * 3 and record["revision"] is None


def test_the_content_of_the_weights_names_the_run(weights):
    hashes = [planner(pretrained="my weights").hashes("e")]
    save_tensors(weights, 1.0)
    hashes.append(planner(pretrained="my weights").hashes("e"))
    assert [key for key in hashes[0] if hashes[0][key] != hashes[1][key]] == ["pretrained"]


def test_planning_fetches_nothing(weights):
    assert planner(pretrained="timm/resnet18.a1_in1k").hashes("e")["pretrained"] == NOT_FETCHED
    assert not list(weights.parent.glob("**/weights"))


def test_the_cache_knows_its_weights(weights):
    source_of("timm/resnet18.a1_in1k@main").cached.mkdir(parents=True)
    assert [entry.parent.name for entry in cache.entries() if entry.is_dir()] == ["weights"]


@pytest.mark.parametrize(
    "config, message",
    [
        ({**CONFIG, "architecture": "resnet34"}, "architecture resnet34; dalisuite takes"),
        ({"architectures": ["ViTForImageClassification"]}, "ViTForImageClassification"),
        ({**CONFIG, "model_args": {"stem_type": "deep"}}, "resnet18 with model_args"),
        ({**CONFIG, "architecture": "resnet50"}, "not what its config says, as it lacks"),
        ({"model_type": "dinov2"}, "has no preprocessor_config.json"),
        ({**CONFIG, "pretrained_cfg": {**INPUTS, "std": [0, 0, 0]}}, "std above 0"),
        ([1], "config.json is damaged"),
    ],
)
def test_another_architecture_is_refused_by_name(weights, config, message):
    (weights / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=f"experiments.e.pretrained: my weights.*{message}"):
        planner(pretrained="my weights").hashes("e")


DINOV2 = {"model_type": "dinov2", "hidden_size": 8, "num_attention_heads": 2, "hidden_act": "gelu"}
DINOV2 |= {"layer_norm_eps": 1e-6, "num_hidden_layers": 1, "num_channels": 3}
PROCESSOR = {"crop_size": {"height": 28, "width": 28}, "size": {"shortest_edge": 32}, "resample": 3}
PROCESSOR |= {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "do_normalize": True}
PROCESSOR |= {"rescale_factor": 0.00392156862745098, "image_processor_type": "BitImageProcessor"}


@pytest.mark.parametrize(
    "part, key, value",
    [
        ("timm", "global_pool", "max"),
        ("pretrained_cfg", "crop_mode", "squash"),
        ("pretrained_cfg", "crop_pct", 1.15),
        ("pretrained_cfg", "input_size", [3, 256, 128]),
        ("pretrained_cfg", "interpolation", "nearest"),
        ("dinov2", "hidden_act", "relu"),
        ("dinov2", "num_channels", 1),
        *(("processor", f"do_{step}", False) for step in ("normalize", "rescale", "center_crop")),
        ("processor", "rescale_factor", 1),
        ("processor", "size", {"height": 32, "width": 32}),
        ("processor", "size", {"shortest_edge": 20}),
        ("processor", "crop_size", {"height": 28, "width": 14}),
        ("processor", "image_processor_type", "ConvNextImageProcessor"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(weights, part, key, value):
    parts = {"pretrained_cfg": dict(INPUTS), "dinov2": dict(DINOV2), "processor": dict(PROCESSOR)}
    parts["timm"] = {**CONFIG, "pretrained_cfg": parts["pretrained_cfg"]}
    kind = "dinov2" if part in ("dinov2", "processor") else "timm"

    def described():
        (weights / "config.json").write_text(json.dumps(parts[kind]))
        (weights / "preprocessor_config.json").write_text(json.dumps(parts["processor"]))
        return description.architecture(weights, "mine")

    assert described().resize == {"dinov2": 32, "timm": 182}[kind]
    parts[part][key] = value
    with pytest.raises(InputError) as error:
        described()
    assert f"mine: its config sets {key} to {json.dumps(value)}, and" in str(error.value)


def test_a_fast_processor_with_its_nulls_is_followed(weights):
    unset = dict.fromkeys(["crop_size", "do_center_crop", "do_convert_rgb", "do_pad", "device"])
    fast = {"image_processor_type": "ViTImageProcessorFast", "size": {"height": 32, "width": 32}}
    (weights / "config.json").write_text(json.dumps(DINOV2 | {"model_type": "vit"}))
    (weights / "preprocessor_config.json").write_text(json.dumps(PROCESSOR | unset | fast))
    found = description.architecture(weights, "mine")
    assert (found.crop, found.resize) == (32, 32)


def test_faulty_tensors_are_refused_and_a_pickle_is_never_opened(weights):
    file = weights / "model.safetensors"
    save_tensors(weights, more=["layer1.0.se.fc1.weight"])
    with pytest.raises(InputError, match="adds layer1.0.se.fc1.weight"):
        source_of("my weights")
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(InputError, match="damaged or cut off"):
        source_of("my weights")
    file.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match="git lfs pull"):
        source_of("my weights")
    file.rename(weights / "pytorch_model.bin")
    with pytest.raises(InputError, match="has no model.safetensors. Pickled"):
        source_of("my weights")


@pytest.mark.parametrize("name", ["./gone", "resnet18", "a/b/c", "my weights/config.json"])
def test_what_is_no_folder_and_no_name_is_refused(weights, name):
    with pytest.raises(InputError, match="neither a folder|is a file"):
        source_of(name)


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"finetune": "all"}, "`finetune` needs `pretrained`"),
        ({"pretrained": "a/b", "model": "mlp"}, "decides `model`"),
        ({"pretrained": "a/b", "preprocess": {"preset": "unit"}}, "decides `preprocess.preset`"),
        ({"pretrained": "a/b", "script": "x.py"}, "a script does not read `pretrained`"),
    ],
)
def test_settings_that_conflict_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        planner(**settings)


def test_defaults_yield_to_what_is_given():
    def settings(**given):
        return planner(pretrained="a/b", **given).config.experiments["e"].settings

    head = settings(devices=3, steps=7, learning_rate=0.5)
    assert (head["finetune"], head["learning_rate"], head["batch_size"]) == ("head", 0.5, 18)
    assert "epochs" not in head and not head["preprocess"]["random_crop"]
    for given in ({"finetune": "all"}, {"preprocess": {"min_area": 0.5}}):
        assert settings(**given)["preprocess"]["random_crop"]
