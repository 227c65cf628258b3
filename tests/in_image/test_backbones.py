"""Our backbones beside the publishers' own. $PUBLISHED holds a folder for each."""

import json
import os
from pathlib import Path

import jax
import numpy as np
import pytest
import timm
import torch
import transformers

from dalisuite.in_image.training.pretrained.backbone import Backbone, Training, read_published

PUBLISHED = Path(os.environ["PUBLISHED"])


def ours(name):
    record = json.loads((PUBLISHED / name / "weights.json").read_text())
    weights = read_published(record["backbone"]["kind"], PUBLISHED / name / "model.safetensors")
    return record, Backbone(**record["backbone"]), weights


def images(count, side, channels=3):
    coarse = np.random.default_rng(0).random((count, side // 2, side // 2, channels), np.float32)
    return coarse.repeat(2, 1).repeat(2, 2)


def normalised(pixels, mean, std):
    return (pixels - np.float32(mean)) / np.float32(std)


def in_torch(function, batch):
    with torch.no_grad():
        return function(torch.from_numpy(batch).permute(0, 3, 1, 2))


@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "resnet50.a1_in1k"])
def test_a_resnet_gives_timms_features(name):
    record, backbone, weights = ours(name)
    theirs = timm.create_model(f"local-dir:{PUBLISHED / name}", pretrained=True, num_classes=0)
    config = timm.data.resolve_model_data_config(theirs)
    resize, crop = timm.data.create_transform(**config).transforms[:2]
    assert (record["resize"], record["crop"]) == (resize.size, crop.size[0])
    assert (tuple(backbone.mean), tuple(backbone.std)) == (
        tuple(config["mean"]),
        tuple(config["std"]),
    )
    batch = normalised(images(2, record["crop"]), config["mean"], config["std"])
    wanted = in_torch(theirs.eval(), batch)
    np.testing.assert_allclose(
        jax.jit(backbone.__call__)(weights, batch), wanted, atol=1e-3, rtol=0
    )


def test_grey_images_and_training_match_timm_with_padding_left_out():
    _, backbone, weights = ours("resnet18.a1_in1k")
    folder = PUBLISHED / "resnet18.a1_in1k"
    theirs = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).train()

    @jax.jit
    def train(weights, grey):
        training = Training(np.arange(6) < 4, None)
        return backbone(weights, grey, training), training.statistics

    grey = images(6, 64, 1)
    features, statistics = train(weights, grey)
    wanted = in_torch(theirs, normalised(grey[:4].repeat(3, -1), backbone.mean, backbone.std))
    np.testing.assert_allclose(features[:4], wanted, atol=1e-3, rtol=0)
    last = theirs.layer4[1].bn2.running_mean
    np.testing.assert_allclose(statistics["layer4.1.bn2.running_mean"], last, atol=1e-3, rtol=0)


@pytest.mark.parametrize("side", [224, 64])
def test_dinov2_gives_the_features_of_transformers(side):
    record, backbone, weights = ours("dinov2-small")
    assert (record["resize"], record["crop"]) == (256, 224)
    theirs = transformers.AutoModel.from_pretrained(PUBLISHED / "dinov2-small").eval()
    batch = normalised(images(2, side), backbone.mean, backbone.std)
    tokens = in_torch(theirs, batch).last_hidden_state
    wanted = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
    np.testing.assert_allclose(
        jax.jit(backbone.__call__)(weights, batch), wanted, atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("name", ["vit-base-patch16-224", "resnet-50"])
def test_a_classifier_of_transformers_gives_its_publishers_logits(name):
    record, backbone, weights = ours(name)
    theirs = transformers.AutoModelForImageClassification.from_pretrained(PUBLISHED / name).eval()
    inputs = json.loads((PUBLISHED / name / "preprocessor_config.json").read_text())
    assert (record["resize"], record["crop"]) == (256 if name == "resnet-50" else 224, 224)
    assert [list(backbone.mean), list(backbone.std)] == [inputs["image_mean"], inputs["image_std"]]
    batch = normalised(images(2, 224), backbone.mean, backbone.std)
    features = np.array(jax.jit(backbone.__call__)(weights, batch))
    logits = theirs.classifier(torch.from_numpy(features)).detach()
    np.testing.assert_allclose(logits, in_torch(theirs, batch).logits, atol=1e-3, rtol=0)
