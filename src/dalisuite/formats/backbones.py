"""The table of pretrained backbones, which the host and the images both read."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

Json = dict[str, Any]
Read = Callable[[str], Json]
"""Another of the publisher's files, by name."""


@dataclass(frozen=True)
class Architecture:
    backbone: Json
    """With the `kind`, the fields of `training.pretrained.backbone.Backbone`."""
    crop: int
    resize: int
    tensors: list[str]


@dataclass(frozen=True)
class Kind:
    describe: Callable[[Json, Read], Architecture]
    module: str
    """In `training/pretrained/`. It has the function `features`."""
    pace: float
    """The backbone's share of the learning rate. A power of two changes no digit of a weight."""
    renamed: Mapping[str, Any] = field(default_factory=dict)
    """Patterns and replacements, in order, that give a tensor the name which `module` uses."""


class Unfollowed(Exception):
    """A config has a setting that would be ignored."""

    def __init__(self, key: str, value: Any, followed: Sequence[Any]) -> None:
        super().__init__(key)
        self.key, self.value, self.followed = key, value, followed


def _require(settings: Json, **followed: Sequence[Any]) -> None:
    """The publisher's default for a setting is among the values that are followed."""
    for key, values in followed.items():
        if key in settings and settings[key] not in values:
            raise Unfollowed(key, settings[key], [one for one in values if one is not None])


def own_name(kind: str, stored: str) -> str | None:
    """Of a published tensor. None for one that is no part of the backbone."""
    if stored.startswith(("backbone/", "head/")):  # in a run's `model/`
        return stored.removeprefix("backbone/") if stored.startswith("backbone/") else None
    name = stored.removeprefix(f"{kind}.")
    if re.search(r"^(fc|classifier|pooler)\.|(_tracked|mask_token)$", name):
        return None
    for pattern, replacement in BACKBONES[kind].renamed.items():
        name = re.sub(pattern, replacement, name)
    return name


def _resnet(blocks: Sequence[int], depth: int, config: Json, read: Read) -> Architecture:
    inputs = config.get("pretrained_cfg", config)
    crop = int(inputs["input_size"][-1])
    _require(config, global_pool=["avg", None])
    _require(
        inputs,
        input_size=[[3, crop, crop]],
        crop_mode=["center", None],
        crop_pct=[min(inputs["crop_pct"], 1)],
        interpolation=["bicubic", "bilinear", None],
    )
    backbone = {
        "features": 512 if depth == 2 else 2048,
        **_statistics(inputs["mean"], inputs["std"]),
    }
    resize = math.floor(crop / inputs["crop_pct"])
    return Architecture(backbone, crop, resize, list(_resnet_tensors(blocks, depth)))


def _resnet_tensors(blocks: Sequence[int], depth: int) -> Iterator[str]:
    pairs = [("conv1", "bn1")]
    for stage, count in enumerate(blocks, 1):
        for block in (f"layer{stage}.{index}" for index in range(count)):
            pairs += [(f"{block}.conv{n + 1}", f"{block}.bn{n + 1}") for n in range(depth)]
        if stage > 1 or depth == 3:
            pairs.append((f"layer{stage}.0.downsample.0", f"layer{stage}.0.downsample.1"))
    for convolution, norm in pairs:
        yield f"{convolution}.weight"
        yield from (f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var"))


def _transformers_resnet(config: Json, read: Read) -> Architecture:
    inputs, depth = read("preprocessor_config.json"), 2 if config["layer_type"] == "basic" else 3
    widths = [(64 if depth == 2 else 256) << stage for stage in range(4)]
    off = dict.fromkeys(("downsample_in_first_stage", "downsample_in_bottleneck"), (False,))
    _require(config, hidden_act=["relu"], embedding_size=[64], hidden_sizes=[widths], **off)
    crop = _side(inputs["size"], "shortest_edge")
    _require({"size": crop}, size=[min(crop, 383)])  # from 384 on, this processor does not crop
    backbone = {"features": widths[-1], **_pixels(config, inputs, _of("ConvNext"))}
    resize = max(crop, int(crop / (inputs.get("crop_pct") or 0.875)))
    return Architecture(backbone, crop, resize, list(_resnet_tensors(config["depths"], depth)))


def _dinov2(config: Json, read: Read) -> Architecture:
    inputs = read("preprocessor_config.json")
    backbone = _transformer(config, inputs, _of("Bit") + _of("CLIP"))
    backbone["features"] *= 2
    crop = int(inputs["crop_size"]["height"])
    resize = max(crop, int(inputs["size"].get("shortest_edge", crop)))
    _require(inputs, crop_size=[{"height": crop, "width": crop}], size=[{"shortest_edge": resize}])
    scales = [f"{block}.layer_scale{n}.lambda1" for block in _blocks(config) for n in (1, 2)]
    return Architecture(backbone, crop, resize, [*_transformer_tensors(config), *scales])


def _vit(config: Json, read: Read) -> Architecture:
    inputs = read("preprocessor_config.json")
    crop = _side(inputs["size"], "height")
    square = [crop, {"height": crop, "width": crop}]
    _require(inputs, size=square)
    if inputs.pop("do_center_crop", False):  # only a crop that cuts nothing off
        _require(inputs, crop_size=square)
    backbone = _transformer(config, inputs, _of("ViT"))
    return Architecture(backbone, crop, crop, list(_transformer_tensors(config)))


def _transformer(config: Json, inputs: Json, processors: list[str]) -> Json:
    _require(config, hidden_act=["gelu"])
    return {
        "features": int(config["hidden_size"]),
        **_pixels(config, inputs, processors),
        "heads": int(config["num_attention_heads"]),
        "epsilon": float(config["layer_norm_eps"]),
    }


def _blocks(config: Json) -> list[str]:
    return [f"encoder.layer.{index}" for index in range(int(config["num_hidden_layers"]))]


def _transformer_tensors(config: Json) -> Iterator[str]:
    yield from ("embeddings.cls_token", "embeddings.position_embeddings")
    layers = ["embeddings.patch_embeddings.projection", "layernorm"]
    for block in _blocks(config):
        layers += [f"{block}.attention.attention.{part}" for part in ("query", "key", "value")]
        parts = ("attention.output.dense", "norm1", "norm2", "mlp.fc1", "mlp.fc2")
        layers += [f"{block}.{part}" for part in parts]
    yield from (f"{layer}.{part}" for layer in layers for part in ("weight", "bias"))


def _of(family: str) -> list[str]:
    return [f"{family}ImageProcessor", f"{family}ImageProcessorFast"]


def _side(size: Any, key: str) -> int:
    """Older configs of transformers give a plain number."""
    return int(size[key] if isinstance(size, dict) else size)


def _pixels(config: Json, inputs: Json, processors: list[str]) -> dict[str, list[float]]:
    """The mean and the std of an image processor of transformers."""
    _require(config, num_channels=[3])
    _require(
        inputs,
        **dict.fromkeys(("do_resize", "do_center_crop", "do_rescale", "do_normalize"), (True,)),
        image_processor_type=processors,
        do_pad=[False, None],
        rescale_factor=[1 / 255],
        resample=[3, 2],  # Pillow's bicubic and bilinear
    )
    return _statistics(inputs["image_mean"], inputs["image_std"])


def _statistics(mean: list[float], std: list[float]) -> dict[str, list[float]]:
    if len(mean) != 3 or len(std) != 3 or min(std) <= 0:
        raise ValueError("mean and std need three values each, with std above 0")
    return {"mean": list(map(float, mean)), "std": list(map(float, std))}


_AS_TIMM = {
    r"^embedder\.embedder\.convolution": "conv1",
    r"^embedder\.embedder\.normalization": "bn1",
    r"^encoder\.stages\.(\d)\.layers": lambda found: f"layer{int(found[1]) + 1}",
    r"layer\.(\d)\.convolution": lambda found: f"conv{int(found[1]) + 1}",
    r"layer\.(\d)\.normalization": lambda found: f"bn{int(found[1]) + 1}",
    r"shortcut\.convolution": "downsample.0",
    r"shortcut\.normalization": "downsample.1",
}
_AS_DINOV2 = {
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    r"intermediate\.dense": "mlp.fc1",
    r"(?<=\d\.)output\.dense": "mlp.fc2",
}

# By timm's `architecture`, or by the `model_type` of transformers.
BACKBONES = {
    "resnet18": Kind(partial(_resnet, (2, 2, 2, 2), 2), "convolutional", pace=2**-2),
    "resnet50": Kind(partial(_resnet, (3, 4, 6, 3), 3), "convolutional", pace=2**-2),
    "resnet": Kind(_transformers_resnet, "convolutional", pace=2**-2, renamed=_AS_TIMM),
    "dinov2": Kind(_dinov2, "transformer", pace=2**-7),
    "vit": Kind(_vit, "transformer", pace=2**-7, renamed=_AS_DINOV2),
}
