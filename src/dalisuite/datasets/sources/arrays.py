"""Arrays: NumPy's, as Keras and MedMNIST save them, and IDX files, the format of MNIST.

An `.npz` is a zip archive of NumPy's.
"""

import functools
import math
import os
import re
import struct
import tokenize
from typing import Literal, NamedTuple

import numpy as np

from dalisuite.common.text import some
from dalisuite.datasets.limits import MAX_RECORD_BYTES
from dalisuite.datasets.names import column_key
from dalisuite.datasets.places import Place, check_unpacked_size, children, head, on_disk, unpacked
from dalisuite.datasets.samples import BadSample, Sample, Samples, Source
from dalisuite.datasets.signatures import impostor
from dalisuite.datasets.sources.labels import declared_name, marked
from dalisuite.datasets.sources.locating import locate
from dalisuite.datasets.sources.splits import role_of
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError
from dalisuite.formats.records import MAX_PIXELS, MAX_SAMPLES

_NAMED_LIKE_LABELS = re.compile(r"label|target|class|(?<![a-z])y(?:train|test|val|(?![a-z]))", re.I)
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


class Header(NamedTuple):
    dtype: np.dtype
    offset: int
    shape: tuple[int, ...]
    order: Literal["C", "F"] = "C"


def is_npy(start: bytes) -> bool:
    return start.startswith(b"\x93NUMPY")


def is_idx(start: bytes) -> bool:
    return re.match(rb"\0\0[\x08\x09\x0b-\x0e][\1-\4]", start) is not None


def _header(file: Place) -> Header:
    start = head(file)
    if not (is_idx(start) or is_npy(start)):
        raise InputError(f"{file} {impostor(start) or 'is neither an IDX file nor an array'}")
    try:
        if is_idx(start):
            shape = struct.unpack_from(f">4x{start[3]}I", start)
            header = Header(np.dtype(_IDX_TYPES[start[2]]), 4 + 4 * len(shape), shape)
        else:
            header = _npy_header(file)
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError, struct.error) as error:
        raise InputError(f"{file} is cut off or damaged ({error}); get it again") from None
    if header.dtype.hasobject:
        raise InputError(
            f"{file} holds Python objects as a pickle, which is never loaded since it can run "
            "code; save an array of numbers or of text"
        )
    check_unpacked_size(file, math.prod(header.shape) * header.dtype.itemsize)
    return header


def _npy_header(file: Place) -> Header:
    npy = np.lib.format
    with unpacked(file) as stream:
        is_old = npy.read_magic(stream) == (1, 0)
        read = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
        shape, is_fortran, dtype = read(stream)
        return Header(dtype, stream.tell(), shape, "F" if is_fortran else "C")


def _load(file: Place) -> np.ndarray:
    dtype, offset, shape, order = _header(file)
    with on_disk(file) as local:  # the mapping outlives the file
        spare = os.path.getsize(local.name) - offset - math.prod(shape) * dtype.itemsize
        if spare:
            fault = "longer" if spare > 0 else "cut off: it is shorter"
            raise InputError(f"{file} is {fault} than its header says; get it again")
        return np.asarray(np.memmap(local.name, dtype, "r", offset, shape, order))


def _stem(file: Place) -> str:
    return column_key(re.sub(r"\.npy(\.\w+)?$", "", file.name))


def is_other_array(file: Place, spec: DatasetSpec) -> bool:
    """Whether this is an array, and not one of images. Labels are read along with their images."""
    if not (is_idx(start := head(file)) or is_npy(start)):
        return False
    if spec.image_key:
        return column_key(spec.image_key) not in _stem(file)
    return len(_header(file).shape) < 3


def open_array(file: Place, spec: DatasetSpec, classes: list[str] | None = None) -> list[Source]:
    count, *frame = shape = _header(file).shape or (0,)
    channels_first = len(frame) == 3 and frame[2] > 4 and frame[0] in (1, 3)
    frame = [*frame[1:], frame[0]] if channels_first else [*frame, 1][: max(len(frame), 3)]
    if len(frame) != 3 or frame[2] > 4 or min(frame) < 1:
        raise InputError(
            f"{file} has the shape {shape}; reshape it to (count, height, width) or (count, "
            "height, width, channels), with up to 4 channels"
        )
    if (
        count > MAX_SAMPLES
        or math.prod(frame[:2]) > MAX_PIXELS
        or math.prod(frame) > MAX_RECORD_BYTES
    ):
        raise InputError(
            f"{file} has the shape {shape}, past the limit of {MAX_SAMPLES:,} samples, "
            f"{MAX_PIXELS:,} pixels or {MAX_RECORD_BYTES >> 20} MiB an image"
        )
    partners = [locate(spec.labels, spec)] if spec.labels else _partners(file, count, spec)
    if len(partners) > 1:
        raise InputError(
            f"{file} is ambiguous: its labels could be {some([one.name for one in partners])}; "
            "name one with `label_key` (--label-key)"
        )
    if partners and (other := (_header(partners[0]).shape or (0,))[0]) != count:
        raise InputError(
            f"the counts differ: {file} has {count:,} images and {partners[0]} has {other:,} "
            "labels; check that the two belong together"
        )

    @functools.cache
    def loaded() -> tuple[np.ndarray, float | None, np.ndarray]:
        images = _load(file)
        images = images.transpose(0, 2, 3, 1) if channels_first else images.reshape(count, *frame)
        cells = _load(partners[0]) if partners else np.full(count, "")
        return images, _white(images, file), cells

    def samples() -> Samples:
        (images, white, cells), name = loaded(), file.name
        for index, (image, cell) in enumerate(zip(images, cells, strict=True)):
            if white:
                scaled = np.rint(image.astype(np.float32) * (255 / white))
                image = scaled.clip(0, 255).astype(np.uint8)
            yield Sample(f"{name} index {index}", _label(cell.tolist(), classes), image)

    unlabelled = InputError(
        f"{file} has no label file beside it: no array of labels is named like it, as `y_train` or "
        "`train-labels` would be; name one with `label_key`, `labels` or `test_labels` "
        "(--label-key, --labels, --test-labels)"
    )
    source = Source(
        str(file),
        samples,
        lambda: [file, *partners],
        lambda: count,
        classes,
        unlabelled=None if partners else unlabelled,
    )
    return [source]


def _partners(file: Place, count: int, spec: DatasetSpec) -> list[Place]:
    """The arrays beside `file` that may be its labels."""
    beside = [other for other in children(file.parent) if other.name != file.name]
    if is_idx(head(file)):
        alike = [other for other in beside if _idx_stem(other) == _idx_stem(file)]
        return [other for other in alike if "label" in other.name.lower() and other.is_file()][:1]
    beside = [
        one for one in beside if ".npy" in one.name and role_of(one.name) == role_of(file.name)
    ]
    if spec.label_key:
        beside = [other for other in beside if column_key(spec.label_key) in _stem(other)]
    named = [other for other in beside if _NAMED_LIKE_LABELS.search(other.name)]
    numbered = [
        other for other in named if re.findall(r"\d+", other.name) == re.findall(r"\d+", file.name)
    ]
    shapes = {one: _header(one).shape for one in numbered or named or beside if is_npy(head(one))}
    flat = [other for other, shape in shapes.items() if len(shape) in (1, 2)]
    return [other for other in flat if shapes[other][0] == count] or (flat if named else [])


def _idx_stem(file: Place) -> str:
    return re.sub(r"images?|labels?|idx\d|u?byte|\.gz$|[\W_]", "", file.name.lower())


def _white(images: np.ndarray, file: Place) -> float | None:
    """The value that stands for white, or None for the two types that are taken as they are."""
    if images.dtype.name in ("uint8", "uint16") or not images.size:
        return None
    if images.dtype.kind not in "buif":
        raise InputError(f"{file} holds {images.dtype}; images are arrays of numbers")
    low, high = images.min().item(), images.max().item()
    if not 0 <= low <= high <= 255:
        raise InputError(
            f"{file} has values from {low:g} to {high:g}, where black is 0 and white is 1 or 255; "
            "save the images as uint8 or uint16, before they are normalised"
        )
    return 1 if high <= 1.05 else 255


def _label(value: object, classes: list[str] | None) -> str | BadSample:
    if isinstance(value, list) and len(value) > 1:
        return marked(value, [str(number) for number in range(len(value))])
    return declared_name(value, classes)
