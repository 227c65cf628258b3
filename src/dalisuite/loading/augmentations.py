"""The built-in augmentations. Like a user's, each maps a node of uint8 HWC images to another."""

from typing import Any

from nvidia.dali import fn, types
from nvidia.dali.auto_aug.core import augmentation
from nvidia.dali.auto_aug.rand_augment import apply_rand_augment, get_rand_augment_suite
from nvidia.dali.auto_aug.trivial_augment import (
    apply_trivial_augment,
    get_trivial_augment_wide_suite,
)
from nvidia.dali.pipeline import DataNode


def shift(images: DataNode) -> DataNode:
    """Move each image by whole pixels, up to an eighth of its sides, and fill with black."""
    return _shifted(images, images.shape()[:2] // 8)


def mirror_shift(images: DataNode) -> DataNode:
    """Mirror half of the images, and move each by up to a sixteenth of its sides."""
    return _shifted(fn.flip(images, horizontal=fn.random.coin_flip()), images.shape()[:2] // 16)


def _shifted(images: DataNode, reach: DataNode) -> DataNode:
    sides = images.shape()[:2]
    drawn = fn.random.uniform(range=[0.0, 1.0], shape=[2]) * (2 * reach + 0.999)
    corner = fn.cast(drawn - 0.5, dtype=types.INT64) - reach
    return fn.slice(images, corner, sides, axes=[0, 1], out_of_bounds_policy="pad")


def trivial_augment(images: DataNode) -> DataNode:
    """One of TrivialAugment's 14 operations, at a random strength."""
    suite = get_trivial_augment_wide_suite(use_shape=True, max_translate_rel=32 / 224)
    return apply_trivial_augment(_for_grey_too(suite), images, shape=images.shape())


def rand_augment(images: DataNode) -> DataNode:
    """Two of RandAugment's 14 operations, at strength 9 of 30."""
    suite = get_rand_augment_suite(use_shape=True)
    return apply_rand_augment(_for_grey_too(suite), images, n=2, m=9, shape=images.shape())


AUGMENTATIONS = {
    "shift": shift,
    "mirror-shift": mirror_shift,
    "trivial-augment": trivial_augment,
    "rand-augment": rand_augment,
}


def _for_grey_too(suite: list[Any]) -> list[Any]:
    """Of the operations, only `color` demands three channels."""

    def saturate(images: DataNode, factor: DataNode) -> DataNode:
        if images.shape()[2] == 3:
            images = fn.saturation(images, saturation=factor)
        return images

    return [
        augmentation(
            saturate, mag_range=op.mag_range, randomly_negate=True, mag_to_param=op.mag_to_param
        )
        if op.name == "color"
        else op
        for op in suite
    ]
