"""What would make a pack wrong is a fault. The manifest keeps each finding for the verdict."""

import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from unit.datasets import making
from unit.datasets.making import encoded, examples, faults, pack, put, records, said

from dalisuite.datasets.store.holdout import hold_out
from dalisuite.errors import InputError
from dalisuite.formats.records import read_manifest


def test_a_sound_source_has_no_warning(photos):
    assert said(pack(photos)) == []


def test_labels_that_look_like_row_numbers():
    making.write_folders("data", examples())
    table = put("data/images.txt", "".join(f"{n + 1} {n % 3}/{n}.png\n" for n in range(12)))
    assert "12 classes for 12 samples, so its labels (1, 2, 3" in faults(table)[0]


def test_equal_images_under_different_labels(photos, tmp_path):
    shutil.copytree(photos, "copy")
    Path("copy").rename(photos / "photos")
    put(photos / "cover.png", (photos / "0/0.png").read_bytes())
    cover, copies = said(pack(photos, accept=["conflicting-labels"]))
    assert cover == "left-out: photos: leaving out 1 image(s) that no class folder holds: cover.png"
    assert "equal images have different labels in 12 cases" in copies
    hold_out(Path("out"), 0.25, Path("cut"))
    assert said(read_manifest(Path("cut/train"))) == [cover, copies]


def labelled(labels, column="label", **keys):
    """The faults of a table with these labels."""
    samples = [
        (pixels, label) for (pixels, _), label in zip(examples(len(labels)), labels, strict=True)
    ]
    table = making.write_loose("data", samples, "t.csv", f"path,{column}\n", '{}.png,"{}"'.format)
    return faults(table, **keys)


@pytest.mark.parametrize(
    "names, example",
    [
        (["cat", "bird", "cat|dog"], "'cat|dog'"),
        (["cat;dog", "dog;bird"], "'cat;dog'"),
        (["cat", "dog", "cat, dog"], "'cat, dog'"),
        (["['cat']", "['dog']", "['cat', 'dog']"], "\"['cat', 'dog']\""),
        (["scab", "rust", "healthy", "scab rust"], "'scab rust'"),
        (["tiger", "cat", "tiger cat", "dog", "ski"], None),
        (["tench, Tinca tinca", "goldfish", "T-shirt/top"], None),
        (["Apple|scab", "Apple|healthy", "Pear|healthy"], None),
        (["joker", *(f"{n} of {s}" for n in "23456" for s in ("clubs", "hearts", "spades"))], None),
    ],
)
def test_labels_that_look_like_several(names, example):
    found = labelled(names * 2)
    assert len(found) == bool(example)
    assert all(f"look like several, such as {example}" in text for text in found)
    assert not labelled(names * 2, classes=names)


@pytest.mark.parametrize(
    "labels, column, count",
    [
        ([*range(18, 40), *range(25, 33)] * 2, "label", 1),
        ([*range(100, 2000, 100), *[500, 1000] * 6], "label", 1),
        ([*range(12)] * 2, "age_years", 1),
        ([*range(12)] * 2, "image_class", 0),
        ([*range(1, 20), *[1, 2] * 9], "label", 0),
        ([*range(84, 900, 70)] * 2, "label", 0),
        ([*range(48, 70)] * 2, "label", 0),
    ],
)
def test_labels_that_look_like_a_quantity(labels, column, count):
    found = labelled(labels, column, label_key=column)
    assert len(found) == count and all("look like a quantity" in text for text in found)


@pytest.mark.parametrize(
    "image, other, are_masks",
    [
        ("{c}/images/{n}.png", "{c}/masks/{n}.png", True),
        ("{c}/scan ({n}).png", "{c}/scan ({n})_mask.png", True),
        ("{c}/img_{n}.png", "{c}/GT_{n}.png", True),
        ("images/{c}{n}.png", "annotations/trimaps/{c}{n}.png", True),
        ("{c}/{n}.bmp", "{c}/{n}.png", True),
        ("{c}/{n}.bmp", "{c}/{n}.png", False),
        ("{c}/{n}.png", "{c} mask/{n}.png", False),
    ],
)
def test_masks_among_the_images(image, other, are_masks):
    for n, (pixels, label) in enumerate(examples(shape=(16, 16, 1))):
        put("data/" + image.format(c="abc"[label], n=n), encoded(pixels))
        second = (pixels > 99).astype(np.uint8) if are_masks else 255 - pixels
        put("data/" + other.format(c="abc"[label], n=n), encoded(second))
    found = faults("data", size=[12, 12])
    assert len(found) == are_masks
    assert all("12 of 24 samples look like the masks of others" in text for text in found)


def test_a_fault_that_repeats_is_said_once(photos, capsys):
    rows = [f"gone/{n}.png,a\n0/0.png,{n}.5\n" for n in range(150)]
    table = put(photos / "t.csv", "path,label\n1/1.png,a\n" + "".join(rows) + "0/0.png,\n")
    with pytest.raises(InputError, match="301 of 302 samples are bad") as error:
        pack(table)
    _, missing, more, fraction, as_many, empty, _ = str(error.value).splitlines()
    assert "line 3: gone/0.png does not exist" in missing and "fractional label 0.5" in fraction
    assert "149 more like it, such as t.csv line 5: gone/1.png, t.csv line 7: gone/2.png" in more
    assert "149 more" in as_many and "empty label" in empty
    assert len(pack(table, skip_bad=True).skipped) == 301
    assert len(capsys.readouterr().err.splitlines()) < 10


def test_many_names_that_are_alike_are_one_fault():
    names = [name for word in ("ant", "bee", "cat") for name in (word, word.upper())]
    [said] = labelled(names * 2)
    assert "ANT, ant would be different classes (3 such case(s))" in said
    assert not labelled(names * 2, classes=names)


@pytest.mark.parametrize(
    "names, are_alike",
    [
        (["big dog", "Big_Dog"], True),
        (["cat", "cat."], True),
        (["type 7", "type-07"], True),
        (["a", "A"], False),
        (["C", "C++", "C#"], False),
        (["AB", "AB-", "AB+"], False),
        (["size 1-10", "size 11-0"], False),
        (["कि", "का"], False),
    ],
)
def test_which_names_are_alike(names, are_alike):
    assert len(labelled(names * 2)) == are_alike


@pytest.mark.parametrize("column", ["patient_id", "imageId", "ID", "age", "Price (EUR)"])
def test_an_only_other_column_named_like_ids_or_a_quantity_needs_its_key(column):
    with pytest.raises(InputError, match="label-column: .* confirm this one with `label_key`"):
        labelled([3, 4] * 2, column)
    assert not labelled([3, 4] * 2, column, label_key=column)
    assert not labelled([3, 4] * 2, "orchid")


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
    assert "2 of 2 images of over 8 bits" in (warning := faults("data")[0])
    assert "`bit_depth: 10`" in warning
    assert not said(pack("data", bit_depth=10))
    for image, label in records():
        assert np.abs(image - images[label] / 1023 * 255).max() <= 0.501


def test_a_few_dark_images_and_a_few_conflicting_labels_are_warnings():
    for n, values in enumerate(np.random.default_rng(0).integers(0, 2**16, (20, 8, 8), np.uint16)):
        put(f"data/{n % 2}/{n}.png", encoded(values >> 4 if n < 3 else values))
    shutil.copy("data/0/4.png", "data/1/4.png")
    assert [each.kind for each in pack("data").findings] == ["bit-depth", "conflicting-labels"]


def test_a_raw_file_of_a_camera_is_a_bad_sample(photos):
    put(photos / "0/shot.NEF", encoded(examples()[0][0], "TIFF"))
    with pytest.raises(InputError, match="shot.NEF is a camera's raw file"):
        pack(photos)
