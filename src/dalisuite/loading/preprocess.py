"""What happens to an image between its record and its batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dalisuite.errors import InputError

THIN = 16
"""Of an image that is more than this many times as long as wide, only the middle is resized."""

# Mean and standard deviation of each channel, for pixels from 0 to 1.
_PRESETS = {
    "unit": ((0.0,), (1.0,)),
    "symmetric": ((0.5,), (0.5,)),
    "mnist": ((0.1307,), (0.3081,)),
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}


@dataclass(frozen=True)
class Preprocess:
    """How an iterator crops and normalises its images.

    Give training and evaluation the same one. See :doc:`the guide </docs/iterators>`.

    Example:
        >>> how = Preprocess(crop=24, preset="mnist", dtype="uint8")
        >>> batch = next(training_iterator("results/data/mnist/train", 8, preprocess=how))
        >>> how.model_input(batch.images, channels=1).shape
        (8, 24, 24, 1)
    """

    crop: int | None = None
    """The side of the square to deliver, from images of any sizes. Training takes a random resized
    crop, and evaluation the centre. The default, None, delivers images whole."""
    resize: int | None = None
    """The shorter side before the centre crop. The default, None, means 8/7 of `crop`."""
    min_area: float = 0.08
    """The smallest share of an image that a training crop covers. The default is 0.08."""
    preset: str = "unit"
    """A named `mean` and `std`: the default, `"unit"`, for values from 0 to 1, `"symmetric"` for
    -1 to 1, `"mnist"` or `"imagenet"`."""
    mean: Sequence[float] | None = None
    """What to subtract from pixels of 0 to 1: one value, or one for each channel. The default,
    None, takes the preset's."""
    std: Sequence[float] | None = None
    """What to divide by after that, in the same form. The default, None, takes the preset's."""
    layout: str = "NHWC"
    """The order of the axes: the default, `"NHWC"`, or `"NCHW"`."""
    dtype: str = "float32"
    """The default, `"float32"`, or `"float16"` or `"uint8"`. That last is the fastest, and leaves
    normalising to `model_input`."""
    pad_channels: bool = False
    """Whether to pad to four channels with zeros. The default is False."""
    flip: bool = True
    """Whether half of the training crops are mirrored. The default is True."""
    random_crop: bool = True
    """False gives training the centre crop of evaluation, unmirrored. The default is True."""

    def __post_init__(self) -> None:
        for name, allowed in (
            ("preset", list(_PRESETS)),
            ("layout", ["NHWC", "NCHW"]),
            ("dtype", ["float32", "float16", "uint8"]),
        ):
            if getattr(self, name) not in allowed:
                raise InputError(f"{name} is {getattr(self, name)!r}; use one of {allowed}")
        if self.crop is not None and not 1 <= self.crop <= self.shorter_side:
            raise InputError(f"crop is {self.crop}; use 1 or more, and no more than resize")
        if self.std is not None and min(self.std) <= 0:
            raise InputError(f"std is {self.std}; every value must be above 0")

    @property
    def shorter_side(self) -> int:
        """The shorter side before the centre crop: `resize`, or 8/7 of `crop`."""
        return self.resize or round((self.crop or 0) * 8 / 7)

    def statistics(self, channels: int) -> tuple[np.ndarray, np.ndarray]:
        """Mean and standard deviation of each channel, for pixels from 0 to 255.

        Args:
            channels: How many the images have, 1 or 3.
        """
        mean, std = _PRESETS[self.preset]
        mean_and_std = (self.mean or mean, self.std or std)
        if any(len(values) not in (1, channels) for values in mean_and_std):
            raise InputError(
                f"mean and std are {mean_and_std}, but the images have {channels} channel(s); "
                "give one value, or one for each channel"
            )
        scaled = [np.full(channels, values, np.float32) * 255 for values in mean_and_std]
        return scaled[0], scaled[1]

    def model_input(self, images: Any, channels: int) -> Any:
        """Normalised float32 NHWC from a batch of any layout and dtype. Works under `jax.jit`.

        Args:
            images: The `images` of a batch that was made with this `Preprocess`.
            channels: How many the stored images have, 1 or 3, without any padding.
        """
        if self.layout == "NCHW":
            images = images.swapaxes(-3, -2).swapaxes(-2, -1)
        images = images[..., :channels].astype(np.float32)
        if self.dtype != "uint8":
            return images
        mean, std = self.statistics(channels)
        return (images - mean) * (1 / std)


def as_pixels(images: np.ndarray, preprocess: Preprocess, channels: int) -> np.ndarray:
    """A batch's images as NHWC values from 0 to 255 again."""
    mean, std = preprocess.statistics(channels)
    return preprocess.model_input(images, channels) * std + mean
