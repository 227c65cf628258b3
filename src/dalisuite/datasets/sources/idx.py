"""IDX pairs, the format of MNIST."""

import math
import re
import struct
from typing import IO

import numpy as np

from dalisuite.datasets.kinds import impostor
from dalisuite.datasets.limits import MAX_RECORD_BYTES, MAX_UNPACKED_BYTES
from dalisuite.datasets.places import Place, children, head, unpacked
from dalisuite.datasets.samples import Sample, Samples, Source
from dalisuite.datasets.sources.labels import declared_name
from dalisuite.errors import InputError
from dalisuite.formats.records import MAX_PIXELS, MAX_SAMPLES

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def dimensions(start: bytes) -> int:
    """How many dimensions a file with these first bytes has, or 0 if it is not IDX."""
    is_idx = len(start) >= 4 and start[:2] == b"\0\0" and start[2] in _TYPES and start[3] <= 4
    return start[3] if is_idx else 0


def open_idx(images: Place, labels: Place | None, classes: list[str] | None = None) -> Source:
    partner = labels or _find_labels(images)

    def count() -> int:
        with unpacked(images) as stream:
            return _header(stream, images)[1][0]

    unlabelled = InputError(
        f"{images} has no label file beside it, named like it with `labels` for `images`; "
        "name one with `labels` or `test_labels` (--labels, --test-labels)"
    )
    return Source(
        str(images),
        lambda: _samples(images, partner, classes),
        lambda: filter(None, [images, partner]),
        count,
        classes,
        unlabelled=None if partner else unlabelled,
    )


def _find_labels(images: Place) -> Place | None:
    def stem(name: str) -> str:
        return re.sub(r"images?|labels?|idx\d|u?byte|\.gz$|[\W_]", "", name.lower())

    for file in children(images.parent):
        if stem(file.name) == stem(images.name) and "label" in file.name.lower():
            if not file.is_dir():
                return file
    return None


def _read(stream: IO[bytes], count: int, file: Place) -> bytes:
    data = stream.read(count)
    if len(data) < count:
        raise InputError(f"{file} is cut off: it is shorter than its header says; get it again")
    return data


def _header(stream: IO[bytes], file: Place) -> tuple[np.dtype, tuple[int, ...]]:
    start = head(file)
    if not (rank := dimensions(start)):
        raise InputError(f"{file} {impostor(start) or 'is not an IDX file'}")
    shape = struct.unpack(f">4x{rank}I", _read(stream, 4 + 4 * rank, file))
    if shape[0] > MAX_SAMPLES or math.prod(shape) > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{file} states the shape {shape}, past the limit of {MAX_SAMPLES:,} samples or "
            f"{MAX_UNPACKED_BYTES >> 30} GiB unpacked; check that it is not damaged, or split it"
        )
    return np.dtype(_TYPES[start[2]]), shape


def _labels(labels: Place) -> np.ndarray:
    with unpacked(labels) as stream:
        kind, shape = _header(stream, labels)
        if len(shape) != 1:
            raise InputError(f"{labels} has the shape {shape}; labels have one dimension")
        numbers = np.frombuffer(_read(stream, shape[0] * kind.itemsize, labels), kind)
        _expect_end(stream, labels)
    return numbers


def _samples(images: Place, labels: Place | None, classes: list[str] | None) -> Samples:
    with unpacked(images) as stream:
        kind, (count, *sides) = _header(stream, images)
        frame = sides + [1] if len(sides) == 2 else sides
        size = math.prod(frame)
        if kind != np.uint8 or len(frame) != 3 or frame[2] > 4 or size == 0:
            raise InputError(
                f"{images} holds {kind.name} of shape {(count, *sides)}; images are unsigned "
                "bytes of shape (count, height, width) or (count, height, width, channels)"
            )
        if frame[0] * frame[1] > MAX_PIXELS or size > MAX_RECORD_BYTES:
            raise InputError(
                f"{images} states images of {frame[0]}x{frame[1]}, past the limit of "
                f"{MAX_PIXELS:,} pixels or {MAX_RECORD_BYTES >> 20} MiB; check that it is whole"
            )
        numbers = _labels(labels) if labels else np.full(count, -1, np.int8)
        if count != len(numbers):
            raise InputError(
                f"the counts differ: {images} has {count:,} images and {labels} has "
                f"{len(numbers):,} labels; check that the two belong together"
            )
        step, name = max(1, 2**20 // size), images.name
        for first in range(0, count, step):
            batch = numbers[first : first + step].tolist()
            names = {number: declared_name(number, classes) for number in set(batch)}
            pixels = np.frombuffer(_read(stream, len(batch) * size, images), np.uint8)
            for offset, image in enumerate(pixels.reshape(-1, *frame)):
                yield Sample(f"{name} image {first + offset + 1}", names[batch[offset]], image)
        _expect_end(stream, images)


def _expect_end(stream: IO[bytes], file: Place) -> None:
    if stream.read(1):  # reaching the end also makes gzip check its sum
        raise InputError(f"{file} is longer than its header says; get it again")
