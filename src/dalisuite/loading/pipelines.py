"""The DALI operators between a record and its batch, which both readers share."""

import base64
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from nvidia.dali import fn, types
from nvidia.dali.pipeline import DataNode
from nvidia.dali.plugin.jax import data_iterator

from dalisuite.loading.preprocess import THIN
from dalisuite.loading.seeding import seeded
from dalisuite.loading.shard import Shard

_DTYPES = {"float32": types.FLOAT, "float16": types.FLOAT16, "uint8": types.UINT8}


def iterate(
    definition: Callable[[], tuple[DataNode, ...]],
    shard: Shard,
    reader_name: str | None = None,
    *,
    salt: tuple[int, ...] = (),
    checkpoint: str | None = None,
    **options: Any,
) -> Any:
    """DALI's iterator over a definition that returns the fields of `shard.fields`."""
    make = data_iterator(definition, shard.fields, reader_name=reader_name, auto_reset=True)
    (seed,) = np.random.SeedSequence([shard.seed, shard.shard_id, *salt]).generate_state(1)
    with seeded(shard.seed, shard.shard_id) if shard.augment else nullcontext():
        return make(
            device_id=shard.device_id,
            num_threads=shard.threads,
            seed=int(seed),
            enable_conditionals=shard.augment is not None,  # for `auto_aug`, and `if` on a node
            checkpoints=[base64.b64decode(checkpoint)] if checkpoint else None,
            **options,
        )


def fitted(shards: Sequence[Shard], state: dict[str, Any]) -> list[Shard]:
    """A DALI checkpoint fits only the operators that wrote it, so a state with one decides."""
    first = shards[0]
    height, width = first.manifest.shape[:2]
    may_be_thin = not (height and width) or max(height, width) > THIN * min(height, width)
    cuts_thin = may_be_thin and bool(first.preprocess.crop) and not first.has_random_crops
    # On a GPU, nvImageCodec 0.9 hands the region of a JPEG to the CPU, or crashes on it.
    choices = {"cuts_thin": cuts_thin, "decodes_whole": first.on_gpu and first.has_random_crops}
    if state.keys() & {"shards", "draws"}:
        choices = {name: state.get(name, False) for name in choices}
    return [dataclasses.replace(shard, **choices) for shard in shards]  # type: ignore[arg-type]


def position(key: str, iterators: Mapping[str, Any], shard: Shard) -> dict[str, Any]:
    """Each iterator's DALI checkpoint under `key`, and what `fitted` needs to know of them."""
    saved = {name: base64.b64encode(it.checkpoints()[0]).decode() for name, it in iterators.items()}
    operators = {name: True for name in ("cuts_thin", "decodes_whole") if getattr(shard, name)}
    return {key: saved, **operators}


def outputs(shard: Shard, pixels: DataNode, *others: DataNode) -> tuple[DataNode, ...]:
    """Augment and normalise `pixels`. `others` are the labels, the ids and any crops."""
    if shard.augment is None:
        return normalise(pixels, shard), *others
    augmented = shard.augment(fn.reshape(pixels, layout="HWC"))
    return normalise(augmented, shard), *others, pixels


def encode_labels(labels: DataNode, shard: Shard) -> DataNode:
    if shard.is_training:
        return fn.one_hot(labels, num_classes=len(shard.manifest.classes))
    return labels


def shape_of(records: DataNode, shard: Shard) -> DataNode:
    return fn.peek_image_shape(records) if shard.is_encoded else records.shape()


def decode(records: DataNode, shard: Shard) -> DataNode:
    if shard.is_encoded:
        return fn.decoders.image(records, **_decoder(shard))
    return records.gpu() if shard.on_gpu else records  # without a layout, DALI takes them as HWC


def decode_window(records: DataNode, corner: DataNode, size: DataNode, shard: Shard) -> DataNode:
    if shard.is_encoded and not shard.decodes_whole:
        return fn.decoders.image_slice(records, corner, size, axes=[0, 1], **_decoder(shard))
    return fn.slice(decode(records, shard), corner, size, axes=[0, 1])


def _decoder(shard: Shard) -> dict[str, object]:
    return {
        "device": "mixed" if shard.on_gpu else "cpu",
        "output_type": types.GRAY if shard.manifest.channels == 1 else types.RGB,
        "jpeg_fancy_upsampling": True,  # or `mixed` spreads chroma otherwise than the CPU does
    }


def resize_and_flip(images: DataNode, flip: DataNode, shard: Shard) -> DataNode:
    side = shard.preprocess.crop
    width = (1.0 - 2.0 * flip) * side  # a negative size flips while it resizes
    return fn.resize(images, resize_x=width, resize_y=side, antialias=True)


def whole_or_centre(records: DataNode, shard: Shard) -> DataNode:
    """With a `crop`, resize the shorter side and keep the middle."""
    images = decode(records, shard)
    if not shard.preprocess.crop:
        return images
    images = fn.resize(
        images,
        resize_shorter=shard.preprocess.shorter_side,
        antialias=True,
        subpixel_scale=False,
        **(_region(shape_of(records, shard)[:2]) if shard.cuts_thin else {}),
    )
    return fn.crop(images, crop=shard.image_shape[:2])


def _region(sides: DataNode) -> dict[str, DataNode]:
    """All of an image, or the middle square of a thin one, which would resize to gigabytes."""
    shorter = fn.reductions.min(sides)
    margins = (sides - shorter) // 2 * (sides > THIN * shorter)
    return {"roi_start": 1.0 * margins, "roi_end": 1.0 * (sides - margins)}


def normalise(images: DataNode, shard: Shard, outer_axes: str = "") -> DataNode:
    preprocess = shard.preprocess
    if preprocess.pad_channels or preprocess.layout == "NCHW" or preprocess.dtype != "uint8":
        mean, std = preprocess.statistics(shard.manifest.channels)
        keep_bytes = preprocess.dtype == "uint8"
        images = fn.crop_mirror_normalize(
            images,
            mean=[0.0] if keep_bytes else mean.tolist(),
            std=[1.0] if keep_bytes else std.tolist(),
            dtype=_DTYPES[preprocess.dtype],
            output_layout=outer_axes + preprocess.layout[1:],
        )
    if preprocess.pad_channels:  # `pad_output` would leave one channel at one
        images = fn.pad(images, axis_names="C", shape=[4])
    return images
