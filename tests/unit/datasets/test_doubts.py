"""What looks wrong is packed with a warning, which the manifest keeps for the verdict."""

import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from unit.datasets import making
from unit.datasets.making import encoded, examples, pack, put, records

from dalisuite.datasets.store.holdout import hold_out
from dalisuite.formats.records import read_manifest


def test_a_sound_source_has_no_warning(photos):
    assert pack(photos).warnings == []


def test_labels_that_look_like_row_numbers():
    making.write_folders("data", examples())
    table = put("data/images.txt", "".join(f"{n + 1} {n % 3}/{n}.png\n" for n in range(12)))
    assert "12 classes for 12 samples, so its labels (1, 2, 3" in pack(table).warnings[0]


def test_equal_images_under_different_labels(photos, tmp_path):
    shutil.copytree(photos, "copy")
    Path("copy").rename(photos / "photos")
    put(photos / "cover.png", (photos / "0/0.png").read_bytes())
    cover, copies = pack(photos).warnings
    assert cover == "photos: leaving out cover.png, which no class folder holds"
    assert "equal images have different labels in 12 cases" in copies
    hold_out(Path("out"), 0.25, Path("cut"))
    assert read_manifest(Path("cut/train")).warnings == [cover, copies]


def deep_png(values):
    """Pillow cannot write 16-bit colour."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(">2I5B", values.shape[1], values.shape[0], 16, 2, 0, 0, 0)
    parts = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + parts


@pytest.mark.parametrize("channels, write", [(1, encoded), (3, deep_png)])
def test_ten_bits_in_sixteen(channels, write):
    images = np.random.default_rng(0).integers(0, 1024, (2, 8, 8, channels), np.uint16)
    for name, values in zip("ab", images, strict=True):
        put(f"data/{name}/0.png", write(values))
    assert "2 of 2 deep images" in (warning := pack("data").warnings[0])
    assert "`bit_depth: 10`" in warning
    assert not pack("data", bit_depth=10).warnings
    for image, label in records():
        assert np.abs(image - images[label] / 1023 * 255).max() <= 0.501
