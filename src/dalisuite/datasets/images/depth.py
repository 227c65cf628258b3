"""Images of more than 8 bits a channel. Pillow clips deep grey, and cuts or wraps deep colour."""

import io
import re
import struct
import sys
from typing import NamedTuple

import numpy as np
from PIL import Image

from dalisuite.datasets.samples import BadSample
from dalisuite.formats.records import as_picture

_BITS_PER_SAMPLE, _PHOTOMETRIC = 258, 262  # TIFF tags
_CODESTREAM, _COMPONENTS_AT = b"\xff\x4f\xff\x51", 40  # of JPEG 2000
_DEEP_COLOUR = re.compile(r"(RGB[AX]?);16([BLN])")


class Levels(NamedTuple):
    """The darkest and the brightest value of a deep image, where white is 1."""

    low: float
    high: float


def eight_bits(values: np.ndarray, white: float) -> tuple[np.ndarray, Levels]:
    """Scale pixels of shape (height, width, channels). Alpha keeps its full 16 bits."""
    values = np.nan_to_num(values.astype(np.float32))
    colours = values[..., :-1] if values.shape[2] in (2, 4) else values
    low, high = float(colours.min()), float(colours.max())
    if low < -0.05 * white or high > 1.05 * white:
        raise BadSample(
            "has values from {:g} to {:g}, where black is 0 and white is {}; save it "
            "with 8 or 16 bits, and check any `bit_depth`",
            low,
            high,
            white,
        )
    whites = [white] * colours.shape[2] + [65535] * (values.shape[2] - colours.shape[2])
    scaled = np.rint((values * (255 / np.array(whites)).astype(np.float32)).clip(0, 255))
    return scaled.astype(np.uint8), Levels(low / white, high / white)


def load(image: Image.Image, data: bytes, bits: int | None) -> tuple[Image.Image, Levels | None]:
    """Load `image`, which was opened from `data`, with 8 bits. `bits` is its true depth."""
    other_half = _other_half(image, data)
    image.load()
    levels = None
    if image.mode.startswith(("I", "F")):
        shallow, levels = _grey(image, bits)
    elif other_half:
        high, low = np.asarray(image), np.asarray(other_half)
        pixels, levels = eight_bits(high.astype(np.uint16) << 8 | low, 2 ** (bits or 16) - 1)
        shallow = as_picture(pixels) if bits else image
    elif image.format == "JPEG2000" and (shallower := _with_eight_bits(data)):
        # Pillow rounds the brightest values up to 256, and so to 0.
        pixels, rough = np.asarray(image), np.asarray(Image.open(io.BytesIO(shallower)))
        pixels = np.where((pixels == 0) & (rough > 128), np.uint8(255), pixels)
        shallow = Image.frombytes(image.mode, image.size, pixels.tobytes())
    else:
        return image, None
    if shallow is not image:
        shallow.info = {key: image.info[key] for key in image.info.keys() & {"icc_profile"}}
    return shallow, levels


def _grey(image: Image.Image, bits: int | None) -> tuple[Image.Image, Levels]:
    values = np.asarray(image, np.float32)
    tags = getattr(image, "tag_v2", {})
    stated = min(tags.get(_BITS_PER_SAMPLE, (16,))[0], 16)
    white = 2**bits - 1 if bits else 1 if image.mode == "F" else 2**stated - 1
    if tags.get(_PHOTOMETRIC) == 0:  # 0 is white, which Pillow undoes only up to 8 bits
        values = white - values
    pixels, levels = eight_bits(values[..., None], white)
    grey = as_picture(pixels)
    if isinstance(clear := image.info.get("transparency"), int):
        grey.putalpha(Image.fromarray(values != clear))
    return grey, levels


def _other_half(image: Image.Image, data: bytes) -> Image.Image | None:
    """The low bytes of 16-bit colour. Pillow keeps the high ones, so ask for the other order."""
    if image.format not in ("PNG", "TIFF") or image.mode not in ("RGB", "RGBA"):
        return None
    tiles = []
    for tile in getattr(image, "tile", []):
        layout, *more = [tile.args] if isinstance(tile.args, str) else tile.args
        if not (deep := _DEEP_COLOUR.fullmatch(layout)):
            return None
        is_big = deep[2] == "B" or (deep[2] == "N" and sys.byteorder == "big")
        swapped = f"{deep[1]};16{'L' if is_big else 'B'}"
        tiles.append(tile._replace(args=(swapped, *more) if more else swapped))
    if not tiles:
        return None
    twin = Image.open(io.BytesIO(data), formats=[image.format])
    twin.tile = tiles
    return twin


def _with_eight_bits(jpeg2000: bytes) -> bytes | None:
    """A deep colour JPEG 2000 that states 8 bits. It decodes too coarsely, but never wraps."""
    start = jpeg2000.find(_CODESTREAM) + _COMPONENTS_AT
    if start < _COMPONENTS_AT or len(jpeg2000) < start + 2:
        return None
    (count,) = struct.unpack_from(">H", jpeg2000, start)
    depths = slice(start + 2, start + 2 + 3 * count, 3)  # each is the bits less one, and a sign
    if count < 2 or all(depth & 0x7F < 8 for depth in jpeg2000[depths]):
        return None
    changed = bytearray(jpeg2000)
    changed[depths] = bytes(depth & 0x80 | min(depth & 0x7F, 7) for depth in jpeg2000[depths])
    return bytes(changed)
