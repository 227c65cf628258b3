"""Small packed data sets whose pixels and labels follow from their ids."""

import dataclasses
import io

import lmdb
import numpy as np
from PIL import Image

from dalisuite.common.files import file_sha256, write_json
from dalisuite.formats.records import Manifest, encode_record, record_key


def write(folder, images, labels, classes, shape, encoding):
    folder.mkdir(parents=True, exist_ok=True)
    with lmdb.open(str(folder), map_size=1 << 28, lib_version=0, lock=False, sync=False) as db:
        with db.begin(write=True) as transaction:
            for index, (image, label) in enumerate(zip(images, labels, strict=True)):
                transaction.put(record_key(index), encode_record(image, label))
    data = folder / "data.mdb"
    names = [str(label) for label in range(classes)]
    manifest = Manifest(len(labels), names, shape, encoding, file_sha256(data), data.stat().st_size)
    write_json(folder / "manifest.json", dataclasses.asdict(manifest))
    return folder


def pixels_of(sample, side=4, channels=1):
    return np.random.default_rng(sample).integers(0, 256, (side, side, channels), np.uint8)


def encoded(pixels, kind):
    stream = io.BytesIO()
    Image.fromarray(pixels.squeeze()).save(stream, kind, quality=90)
    return stream.getvalue()


def numbered(folder, samples, encoding="raw", side=4, channels=1):
    images = [pixels_of(sample, side, channels) for sample in range(samples)]
    if encoding == "png":
        images = [encoded(image, "png") for image in images]
    labels = [sample % 7 for sample in range(samples)]
    return write(folder, images, labels, 7, [side, side, channels], encoding)


def photo(sample):
    """Blotches with edges, in a size of its own."""
    random = np.random.default_rng(sample)
    width, height = (int(side) for side in random.integers(40, 400, 2))
    coarse = Image.fromarray(random.integers(0, 256, (9, 9, 3), np.uint8))
    return np.asarray(coarse.resize((width, height), Image.Resampling.NEAREST))


def photos(folder, samples, encoding="jpeg"):
    images = [photo(sample) for sample in range(samples)]
    if encoding != "raw":
        images = [encoded(image, encoding) for image in images]
    return write(folder, images, [s % 7 for s in range(samples)], 7, [None, None, 3], encoding)
