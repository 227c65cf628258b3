"""The DALI iterator definitions. Each one reads a shard, and `iterators.py` joins the shards."""

from __future__ import annotations

import os
from dataclasses import dataclass

from nvidia.dali import fn, types
from nvidia.dali.pipeline import DataNode
from nvidia.dali.plugin.jax import data_iterator

from dalisuite.loading.preprocess import Preprocess
from dalisuite.records import KEY_DIGITS


@dataclass(frozen=True)
class Shard:
    path: str
    is_encoded: bool
    channels: int
    num_classes: int
    shard_id: int
    num_shards: int
    shuffle_window: int
    on_gpu: bool


@data_iterator(output_map=["images", "labels", "keys"], reader_name="reader", auto_reset=True)
def whole_images(shard: Shard, preprocess: Preprocess, is_training: bool) -> tuple[DataNode, ...]:
    """For images of one size, such as digits."""
    records, labels, keys = read(shard, is_training)
    return normalise(decode(records, shard), shard, preprocess), labels, keys


@data_iterator(
    output_map=["images", "labels", "keys", "crops"], reader_name="reader", auto_reset=True
)
def random_crops(shard: Shard, preprocess: Preprocess, is_training: bool) -> tuple[DataNode, ...]:
    """Photos for training: a random resized crop, flipped half of the time."""
    records, labels, keys = read(shard, is_training)
    shape = fn.peek_image_shape(records) if shard.is_encoded else records.shape()
    corner, size = fn.random_crop_generator(shape, random_area=[preprocess.min_area, 1.0])
    if shard.is_encoded:  # decode nothing but the crop
        images = fn.decoders.image_slice(records, corner, size, axes=[0, 1], **decoder(shard))
    else:
        images = fn.slice(decode(records, shard), corner, size, axes=[0, 1])
    flip = fn.random.coin_flip()
    width = (1.0 - 2.0 * flip) * preprocess.crop  # a negative size flips while it resizes
    images = fn.resize(images, resize_x=width, resize_y=preprocess.crop, antialias=True)
    window = fn.cast(fn.cat(corner, size), dtype=types.INT32)
    crops = fn.cat(window, fn.reshape(flip, shape=[1]))
    return normalise(images, shard, preprocess), labels, keys, crops


@data_iterator(output_map=["images", "labels", "keys"], reader_name="reader", auto_reset=True)
def centre_crops(shard: Shard, preprocess: Preprocess, is_training: bool) -> tuple[DataNode, ...]:
    """Photos for evaluation: resize the shorter side, and keep the middle."""
    records, labels, keys = read(shard, is_training)
    images = fn.resize(
        decode(records, shard),
        resize_shorter=preprocess.shorter_side,
        antialias=True,
        subpixel_scale=False,
    )
    images = fn.crop(images, crop=(preprocess.crop, preprocess.crop))
    return normalise(images, shard, preprocess), labels, keys


def read(shard: Shard, is_training: bool) -> tuple[DataNode, DataNode, DataNode]:
    records, labels = fn.readers.caffe2(
        name="reader",
        path=shard.path,
        shard_id=shard.shard_id,
        num_shards=shard.num_shards,
        stick_to_shard=True,
        random_shuffle=is_training,
        initial_fill=shard.shuffle_window,  # the default mixes only 1,024 records
        pad_last_batch=True,  # without it, epochs run into each other and lose samples
        tensor_init_bytes=1024,  # the default reserves 1 MB for each record in the window
        prefetch_queue_depth=4,
    )
    if is_training:
        labels = fn.one_hot(labels, num_classes=shard.num_classes)
    # source_info reads "<path> at key <key>", and DALI 1.53 appends stray bytes.
    start = len(os.fsencode(f"{shard.path} at key "))
    keys = fn.get_property(records, key="source_info")[start : start + KEY_DIGITS]
    return records, labels, keys


def decoder(shard: Shard) -> dict[str, object]:
    return {
        "device": "mixed" if shard.on_gpu else "cpu",
        "output_type": types.GRAY if shard.channels == 1 else types.RGB,
    }


def decode(records: DataNode, shard: Shard) -> DataNode:
    if shard.is_encoded:
        return fn.decoders.image(records, **decoder(shard))
    return records.gpu() if shard.on_gpu else records  # without a layout, DALI takes them as HWC


def normalise(images: DataNode, shard: Shard, preprocess: Preprocess) -> DataNode:
    if preprocess.pad_channels or preprocess.layout == "NCHW" or preprocess.dtype != "uint8":
        mean, std = preprocess.statistics(shard.channels)
        keep_bytes = preprocess.dtype == "uint8"
        images = fn.crop_mirror_normalize(
            images,
            mean=[0.0] if keep_bytes else mean.tolist(),
            std=[1.0] if keep_bytes else std.tolist(),
            dtype=_DTYPES[preprocess.dtype],
            output_layout=preprocess.layout[1:],
        )
    if preprocess.pad_channels:  # `pad_output` would leave one channel at one
        images = fn.pad(images, axis_names="C", shape=[4])
    return images


_DTYPES = {"float32": types.FLOAT, "float16": types.FLOAT16, "uint8": types.UINT8}
