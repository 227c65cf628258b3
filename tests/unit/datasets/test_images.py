"""What is stored is what a viewer shows."""

import io
import itertools
import os
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps
from unit.datasets.making import encoded, examples, pack, put, records

from dalisuite.datasets.images.decoding import clean
from dalisuite.datasets.limits import MAX_RECORD_BYTES
from dalisuite.datasets.samples import BadSample
from dalisuite.errors import InputError
from dalisuite.formats.records import Form, as_picture

pytestmark = pytest.mark.filterwarnings(r"ignore:::PIL\..*")

COLOURS = np.array(
    [[[200, 30, 30], [30, 200, 30], [0, 0, 0]], [[30, 30, 200], [128] * 3, [255] * 3]]
)
PIXELS = COLOURS.astype(np.uint8).repeat(16, 0).repeat(16, 1)
PICTURE = Image.fromarray(PIXELS)
GREY = np.asarray(PICTURE.convert("L"))
JPEG = encoded(PICTURE, "JPEG", quality=90)


def stored(data, channels=3):
    return clean(data, Form(None, channels, "raw"))[0]


def assert_looks_like(pixels, wanted):
    assert pixels.shape == wanted.shape
    assert np.abs(pixels[8::16, 8::16].astype(int) - wanted[8::16, 8::16]).max() <= 16


def srgb():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.mark.parametrize(
    "format, mode",
    [(format, "RGB") for format in ("JPEG", "BMP", "WEBP", "AVIF", "PPM", "JPEG2000", "TGA")]
    + [("JPEG", "CMYK"), ("TIFF", "CMYK"), ("TIFF", "LAB"), ("GIF", "P"), ("PNG", "RGBA")],
)
def test_formats_and_modes(format, mode):
    image = PICTURE.quantize() if mode == "P" else PICTURE.convert(mode)
    assert_looks_like(stored(encoded(image, format)), PIXELS)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(format, orientation):
    tagged = PICTURE.copy()
    tagged.getexif()[0x112] = orientation
    data = encoded(PICTURE, format, exif=tagged.getexif().tobytes())
    result = Image.open(io.BytesIO(clean(data, Form(None, 3, "jpeg"))[0]))
    assert result.getexif().get(0x112, 1) == 1
    assert_looks_like(np.asarray(result), np.asarray(ImageOps.exif_transpose(tagged)))


@pytest.mark.parametrize(
    "format, values",
    [
        ("PNG", GREY.astype("<u2") * 257),
        ("TIFF", (GREY.astype("u2") * 257).astype(">u2")),
        ("PPM", GREY.astype("<u2") * 257),
        ("TIFF", GREY.astype("f4") / 255),
    ],
)
def test_deep_images_are_scaled_and_not_clipped(format, values):
    assert np.array_equal(stored(encoded(values, format), 1)[..., 0], GREY)


def deep_jpeg_2000(pixels, **options):
    """Pillow writes 8-bit colour only. Stating 16 bits stretches a lossy file to their range."""
    data = bytearray(encoded(pixels, "JPEG2000", no_jp2=True, **options))
    data[42:51:3] = [15] * 3
    return bytes(data)


def test_white_in_deep_colour_jpeg_2000_stays_white():
    # With sharp edges and lossy coding, white overshoots to the very top of the range.
    data = deep_jpeg_2000(PIXELS.repeat(2, 0), irreversible=True, quality_layers=[20])
    wrapped = np.asarray(Image.open(io.BytesIO(data)))
    assert wrapped[40:, 36:].min() == 0
    assert stored(data)[40:, 36:].min() > 200 and stored(data)[:24, 36:].max() < 55


def test_values_of_no_known_range_are_refused():
    with pytest.raises(BadSample, match="values from 0 to 255"):
        stored(encoded(GREY.astype("f4"), "TIFF"))


@pytest.mark.parametrize(
    "image, options, value",
    [
        (Image.new("RGBA", (2, 2), (0, 0, 0, 128)), {}, 127),
        (Image.new("LA", (2, 2), (9, 0)), {}, 255),
        (Image.new("RGB", (2, 2), (1, 2, 3)), {"transparency": (1, 2, 3)}, 255),
        (Image.new("RGB", (2, 2), "red").quantize(), {"transparency": 0}, 255),
        (Image.new("I;16", (2, 2), 700), {"transparency": 700}, 255),
    ],
)
def test_transparency_lies_on_white(image, options, value):
    assert (stored(encoded(image, **options)) == value).all()


def test_a_colour_profile_is_applied():
    swapped = srgb().replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    assert_looks_like(stored(encoded(PICTURE, icc_profile=swapped)), PIXELS[..., ::-1])


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"icc_profile": srgb()}])
@pytest.mark.parametrize("size", [None, [32, 48]])
def test_a_jpeg_that_needs_no_change_keeps_its_bytes(options, size):
    data = encoded(PICTURE, "JPEG", **options)
    put("photos/a/misnamed.png", data)
    assert pack("photos", size=size).encoding == "jpeg"
    assert records() == [(data, 0)]


def test_a_jpeg_with_stray_bytes_is_written_again():
    data, *_ = clean(JPEG[:20] + b"junk" + JPEG[20:], Form(None, 3, "jpeg"))
    assert b"junk" not in data
    assert_looks_like(np.asarray(Image.open(io.BytesIO(data))), PIXELS)


@pytest.mark.parametrize("encoding, channels", [*itertools.product(["raw", "png", "jpeg"], [1, 3])])
def test_size_channels_and_encoding(encoding, channels):
    put("photos/a/large.jpg", encoded(PIXELS.repeat(16, 0).repeat(9, 1), "JPEG"))
    manifest = pack("photos", size=[32, 48], channels=channels, encoding=encoding)
    assert (manifest.shape, manifest.encoding) == ([32, 48, channels], encoding)
    [(image, _)] = records()
    if encoding != "raw":
        image = Image.open(io.BytesIO(image))
        assert image.format == encoding.upper()
    assert_looks_like(np.squeeze(image), PIXELS if channels == 3 else GREY)


def test_one_late_colour_image_makes_the_data_set_colour():
    for index, (image, _) in enumerate(examples(40, shape=(4, 4, 1))):
        put(f"photos/a/{index}.png", encoded(image))
    assert pack("photos").shape == [4, 4, 1]
    put("photos/b/colour.png", encoded(PICTURE))
    assert pack("photos").shape == [None, None, 3]
    assert [image.shape[2] for image, _ in records()] == [3] * 41


def test_limits_are_applied_before_decoding():
    png = bytearray(encoded(PICTURE))
    for name, side in (("large", 15_000), ("huge", 100_000)):
        png[16:24] = struct.pack(">2I", side, side)
        png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
        put(f"photos/a/{name}.png", png)
    os.truncate(put("photos/a/long.jpg", JPEG), MAX_RECORD_BYTES + 1)
    with pytest.raises(InputError, match="(?s)huge.* pixels.*large.* pixels.*long.* 256 MiB"):
        pack("photos")


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "TIFF", "WEBP", "BMP"])
@settings(max_examples=25)
@given(st.data())
def test_a_damaged_image_is_bad_or_is_stored_whole(format, data):
    whole = encoded(PICTURE, format)
    at = data.draw(st.integers(0, len(whole) - 16))
    with pytest.raises(BadSample):
        stored(whole[:at])
    try:
        changed = whole[:at] + data.draw(st.binary(min_size=1, max_size=1)) + whole[at + 1 :]
        result, *_ = clean(changed, Form((8, 8), 3, "png"))
    except BadSample:
        return
    assert np.asarray(Image.open(io.BytesIO(result))).shape == (8, 8, 3)


@pytest.mark.parametrize("kind, encoding", [("JPEG", "jpeg"), ("JPEG", None), ("PNG", "png")])
def test_shorter_side_scales_larger_images_in_proportion_and_leaves_the_others(kind, encoding):
    sizes = [(2000, 1000), (640, 1280), (80, 40)]
    for number, size in enumerate(sizes):
        put(f"large/a/{number}.img", encoded(Image.new("RGB", size, (200, 30, 90)), kind))
    manifest = pack("large", shorter_side=80, encoding=encoding)
    assert manifest.encoding == (encoding or "raw") and manifest.forms[-1].shorter_side == 80
    stored = [as_picture(image) for image, _ in records()]
    assert sorted(image.size for image in stored) == [(80, 40), (80, 160), (160, 80)]
    assert all(abs(np.mean(image, (0, 1)) - (200, 30, 90)).max() < 3 for image in stored)
