"""The table of pretrained backbones, which the host and the images both read."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

Json = dict[str, Any]
Read = Callable[[str], Json]
"""Another of the publisher's files, by name."""
_PROCESSORS = ["BitImageProcessor", "BitImageProcessorFast", "CLIPImageProcessor"]
"""Those of transformers that resize the shorter side, and keep the middle."""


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
    name = stored.removeprefix(f"{kind}.")
    is_unused = name.startswith(("fc.", "classifier.")) or name.endswith(("_tracked", "mask_token"))
    return None if is_unused else name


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


def _dinov2(config: Json, read: Read) -> Architecture:
    inputs = read("preprocessor_config.json")
    _require(config, hidden_act=["gelu"], num_channels=[3])
    _require(
        inputs,
        **dict.fromkeys(("do_resize", "do_center_crop", "do_rescale", "do_normalize"), (True,)),
        image_processor_type=_PROCESSORS,
        do_pad=[False, None],
        rescale_factor=[1 / 255],
        resample=[3, 2],  # Pillow's bicubic and bilinear
    )
    crop = int(inputs["crop_size"]["height"])
    resize = max(crop, int(inputs["size"].get("shortest_edge", crop)))
    _require(inputs, crop_size=[{"height": crop, "width": crop}], size=[{"shortest_edge": resize}])
    backbone = {
        "features": 2 * int(config["hidden_size"]),
        **_statistics(inputs["image_mean"], inputs["image_std"]),
        "heads": int(config["num_attention_heads"]),
        "epsilon": float(config["layer_norm_eps"]),
    }
    tensors = list(_dinov2_tensors(int(config["num_hidden_layers"])))
    return Architecture(backbone, crop, resize, tensors)


def _dinov2_tensors(depth: int) -> Iterator[str]:
    yield from ("embeddings.cls_token", "embeddings.position_embeddings")
    layers = ["embeddings.patch_embeddings.projection", "layernorm"]
    for block in (f"encoder.layer.{index}" for index in range(depth)):
        yield from (f"{block}.layer_scale{n}.lambda1" for n in (1, 2))
        layers += [f"{block}.attention.attention.{part}" for part in ("query", "key", "value")]
        parts = ("attention.output.dense", "norm1", "norm2", "mlp.fc1", "mlp.fc2")
        layers += [f"{block}.{part}" for part in parts]
    yield from (f"{layer}.{part}" for layer in layers for part in ("weight", "bias"))


def _statistics(mean: list[float], std: list[float]) -> dict[str, list[float]]:
    if len(mean) != 3 or len(std) != 3 or min(std) <= 0:
        raise ValueError("mean and std need three values each, with std above 0")
    return {"mean": list(map(float, mean)), "std": list(map(float, std))}


# By timm's `architecture`, or by the `model_type` of transformers.
BACKBONES = {
    "resnet18": Kind(partial(_resnet, (2, 2, 2, 2), 2), "resnet", pace=2**-2),
    "resnet50": Kind(partial(_resnet, (3, 4, 6, 3), 3), "resnet", pace=2**-2),
    "dinov2": Kind(_dinov2, "dinov2", pace=2**-7),
}
