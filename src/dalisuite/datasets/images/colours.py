"""From any 8-bit colour mode and profile to the sRGB or grey that a viewer shows."""

import functools
import io
import itertools

import numpy as np
from PIL import Image, ImageCms


def is_grey(image: Image.Image) -> bool:
    if image.mode in ("P", "PA"):
        palette = image.getpalette() or []
        return palette[0::3] == palette[1::3] == palette[2::3]
    return Image.getmodebase(image.mode) == "L"


def as_seen(image: Image.Image) -> Image.Image:
    """An opaque L or RGB image. It is `image` itself where nothing has to change."""
    profile = image.info.get("icc_profile")
    mode, alpha = "L" if is_grey(image) else "RGB", None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
    if image.mode not in (mode, "CMYK"):
        image = image.convert(mode)
    if isinstance(profile, bytes) and (transform := _to_srgb(profile, image.mode)):
        image = transform.apply(image)
    if image.mode != mode:
        image = image.convert(mode)
    if alpha:
        image = Image.composite(image, Image.new(mode, image.size, "white"), alpha)
    return image


@functools.lru_cache(maxsize=64)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is sRGB in effect, or so broken that viewers ignore it too."""
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile),  # type: ignore[arg-type]
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            flags=ImageCms.Flags.NOCACHE,  # the cache is not safe to share among threads
        )
    except ImageCms.PyCMSError:
        return None
    grid = np.array([list(itertools.product(range(0, 256, 51), repeat=3))], np.uint8)
    probe = Image.fromarray(grid).convert(mode)
    shift = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if mode == "CMYK" or np.abs(shift).mean() > 1 else None
