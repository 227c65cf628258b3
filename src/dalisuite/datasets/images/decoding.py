"""Decode an image in full, and give it the form in which it is stored."""

import functools
import io
import warnings
from typing import NamedTuple

import numpy as np
import pi_heif
from PIL import ExifTags, Image

from dalisuite.datasets import places
from dalisuite.datasets.images import depth
from dalisuite.datasets.images.colours import as_seen, is_grey
from dalisuite.datasets.limits import MAX_RECORD_BYTES
from dalisuite.datasets.samples import BadSample, ImageData, ImageField, Unsized
from dalisuite.datasets.signatures import impostor, unread
from dalisuite.formats.records import MAX_PIXELS, Form, as_picture
from dalisuite.formats.scaling import encoded, scaled_down

# By EXIF orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# JPEG markers.
_START_OF_SCAN = 0xDA
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_HUFFMAN_FRAMES = (0xC0, 0xC1, 0xC2)
_MAX_JPEG_SIDE = 65_500
_CAMERA_RAW = (".dng", ".cr2", ".cr3", ".nef", ".arw")
_TOO_MANY_PIXELS = f"is past the limit of {MAX_PIXELS:,} pixels; scale it down"


class Stored(NamedTuple):
    image: ImageData
    size: tuple[int, ...]
    levels: depth.Levels | None = None


class Decoded(NamedTuple):
    image: Image.Image
    """As a viewer shows it."""
    is_plain_jpeg: bool
    """Whether DALI shows the file that way too."""
    levels: depth.Levels | None


class ColourFound(Exception):
    """An image has colour, and the form leaves the number of channels open."""


@functools.cache
def formats() -> tuple[str, ...]:
    """Set Pillow up, and name the formats that it may read. EPS would start another program."""
    pi_heif.register_heif_opener()
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    warnings.filterwarnings("ignore", module=r"PIL\.")  # about metadata, and the limit above
    common = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
    return (*common, "JPEG2000", "PPM", "ICO", "PSD", "QOI", "PCX", "SGI", "DDS", "SUN", "TGA")


def content(image: ImageField) -> ImageData:
    """What a sample's image field stands for."""
    if isinstance(image, BadSample):
        raise image
    if isinstance(image, ImageData):
        return image
    if image.name.lower().endswith(_CAMERA_RAW):  # Pillow would read a small preview
        raise BadSample("is a camera's raw file; export it as JPEG, PNG or TIFF")
    try:
        if places.size(image) > MAX_RECORD_BYTES:
            raise BadSample(f"is past the limit of {MAX_RECORD_BYTES >> 20} MiB; scale it down")
        return places.read(image, MAX_RECORD_BYTES)
    except FileNotFoundError:
        raise BadSample("is a link to nothing, or has just been removed") from None
    except OSError as error:
        raise BadSample("cannot be read ({})", error.strerror) from None


def open_image(data: ImageData) -> Image.Image:
    """Read no more than the header."""
    if isinstance(data, np.ndarray):
        return as_picture(data.astype(np.uint8, copy=False))
    try:
        image = Image.open(io.BytesIO(data), formats=formats())
    except Image.DecompressionBombError:
        raise BadSample(_TOO_MANY_PIXELS) from None
    except Exception as error:
        raise _undecodable(data, error) from None
    if image.width * image.height > MAX_PIXELS:
        raise BadSample(_TOO_MANY_PIXELS)
    return image


def _undecodable(data: bytes, error: Exception) -> BadSample:
    if isinstance(data, Unsized) and not impostor(data):
        return BadSample(
            "holds {:,} bytes that are no image file, and seem to be pixels without a "
            "size; add the features `height` and `width` to uint8 pixels, or store image files",
            len(data),
        )
    if "truncated" in str(error).lower():
        return BadSample("is cut off; download or copy it again")
    if not isinstance(error, Image.UnidentifiedImageError):
        return BadSample("is damaged or cut off ({})", str(error).strip())
    return BadSample(
        impostor(data) or unread(data) or "is not an image of a known format, or is cut off"
    )


def decode(data: ImageData, least: int | None = None, bit_depth: int | None = None) -> Decoded:
    """A JPEG is decoded at a smaller scale, if its sides then still have `least` pixels."""
    levels = None
    if isinstance(data, np.ndarray):
        if data.dtype != np.uint8:
            data, levels = depth.eight_bits(data, 2 ** (bit_depth or 16) - 1)
        return Decoded(as_seen(open_image(data)), False, levels)
    image = open_image(data)
    try:
        if least:
            image.draft(None, (least, least))
        if image.format == "PNG":  # loading alone checks neither the sums nor the end
            open_image(data).verify()
        shallow, levels = depth.load(image, data, bit_depth)
        seen = as_seen(shallow)
    except (BadSample, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise errors of every kind
        raise _undecodable(data, error) from None
    try:
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # viewers ignore broken metadata, but DALI's parser may not
        return Decoded(seen, False, levels)
    if turn is not None:
        return Decoded(seen.transpose(turn), False, levels)
    is_plain = seen is image and image.format in ("JPEG", "MPO") and _well_formed(data)
    return Decoded(seen, is_plain, levels)


def _well_formed(jpeg: bytes) -> bool:
    """DALI fails on stray bytes between segments, which Pillow skips, and on rare codings."""
    at = 2
    frames: list[int] = []
    while jpeg[at : at + 1] == b"\xff" and at + 4 <= len(jpeg):
        marker = jpeg[at + 1]
        if marker == _START_OF_SCAN:
            return len(frames) == 1 and frames[0] in _HUFFMAN_FRAMES and b"\xff\xd9" in jpeg[at:]
        if marker in _FRAMES:
            frames.append(marker)
        at += 2 + int.from_bytes(jpeg[at + 2 : at + 4], "big")
    return False


def is_in_form(image: object, form: Form) -> bool:
    """Whether these are pixels that can be stored as they are."""
    return (
        isinstance(image, np.ndarray)
        and image.dtype == np.uint8
        and form.encoding == "raw"
        and image.shape[2] == (form.channels or 1)
        and _keeps_size(image.shape[:2], form)
    )


def _keeps_size(size: tuple[int, ...], form: Form) -> bool:
    return form.size in (None, size) and min(size) <= (form.shorter_side or MAX_PIXELS)


def clean(data: ImageData, form: Form) -> Stored:
    if isinstance(data, np.ndarray) and is_in_form(data, form):
        return Stored(data, data.shape[:2])

    mode = "RGB" if form.channels == 3 else "L"
    if isinstance(data, bytes) and (size := _size_if_kept(data, mode, form)):
        return Stored(data, size)

    least = 2 * max(form.size) if form.size else form.shorter_side
    image, _, levels = decode(data, least, form.bit_depth)
    if form.channels is None and not is_grey(image):
        raise ColourFound
    image = scaled_down(image, form.shorter_side) if form.shorter_side else image
    height, width = form.size or (image.height, image.width)
    if form.encoding == "jpeg" and max(height, width) > _MAX_JPEG_SIDE:
        raise BadSample(f"has a side past JPEG's limit of {_MAX_JPEG_SIDE:,}; set a size")
    if image.size != (width, height):
        image = image.resize((width, height), Image.Resampling.BICUBIC)
    if image.mode != mode:
        image = image.convert(mode)
    stored = encoded(image, form.encoding)
    if memoryview(stored).nbytes > MAX_RECORD_BYTES:  # type: ignore[arg-type]
        raise BadSample(f"packs to more than the limit of {MAX_RECORD_BYTES >> 20} MiB; set a size")
    return Stored(stored, (height, width), levels)


def _size_if_kept(data: bytes, mode: str, form: Form) -> tuple[int, int] | None:
    """Of a JPEG that can be stored as it is. Decoding it at an eighth still reads every byte."""
    if form.encoding != "jpeg":
        return None
    header = open_image(data)
    size = header.height, header.width
    fits = header.format in ("JPEG", "MPO") and header.mode == mode and _keeps_size(size, form)
    return size if fits and decode(data, least=1).is_plain_jpeg else None
