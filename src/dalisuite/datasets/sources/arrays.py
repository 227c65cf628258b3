"""NumPy arrays, as Keras and MedMNIST save them. An `.npz` is a zip archive of these."""

import functools
import math
import re
import tokenize
from typing import IO

import numpy as np

from dalisuite.common.text import some
from dalisuite.datasets.limits import MAX_RECORD_BYTES
from dalisuite.datasets.names import column_key
from dalisuite.datasets.places import Place, check_unpacked_size, children, head, on_disk, unpacked
from dalisuite.datasets.samples import BadSample, NoLabel, Sample, Samples, Source
from dalisuite.datasets.sources.labels import class_name, marked
from dalisuite.datasets.sources.splits import role_of
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError
from dalisuite.formats.records import MAX_PIXELS, MAX_SAMPLES

_NAMED_LIKE_LABELS = re.compile(r"label|target|class|(?<![a-z])y(?:train|test|val|(?![a-z]))", re.I)


def is_array(start: bytes) -> bool:
    return start.startswith(b"\x93NUMPY")


def shape_of(file: Place) -> tuple[int, ...]:
    with unpacked(file) as stream:
        try:
            old = np.lib.format.read_magic(stream) == (1, 0)
            read = (
                np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            )
            shape, _, kind = read(stream)
        except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
            raise InputError(f"{file} is cut off or damaged ({error}); get it again") from None
    if kind.hasobject:
        raise InputError(
            f"{file} holds Python objects as a pickle, which is never loaded since it can run "
            "code; save an array of numbers or of text"
        )
    check_unpacked_size(file, math.prod(shape) * kind.itemsize)
    return shape


def _stem(file: Place) -> str:
    return column_key(re.sub(r"\.npy(\.\w+)?$", "", file.name))


def holds_images(file: Place, spec: DatasetSpec) -> bool:
    """Whether this is the array to read, among several."""
    if spec.image_key:
        return column_key(spec.image_key) in _stem(file)
    return len(shape_of(file)) > 2


def open_array(file: Place, labels: Place | None, spec: DatasetSpec) -> Source:
    count, *frame = shape = shape_of(file) or (0,)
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
    partners = [labels] if labels else _partners(file, count, spec)
    if len(partners) > 1:
        raise InputError(
            f"{file} is ambiguous: its labels could be {some([one.name for one in partners])}; "
            "name one with `label_key` (--label-key)"
        )
    if partners and (other := shape_of(partners[0]))[:1] != (count,):
        raise InputError(
            f"the counts differ: {file} has {count:,} images and {partners[0]} has the shape "
            f"{other}; check that the two belong together"
        )

    @functools.cache
    def loaded() -> tuple[np.ndarray, float | None]:
        images = _load(file, on_disk(file))
        return images, _white(images, file)

    def samples() -> Samples:
        images, white = loaded()
        names = _load(partners[0], on_disk(partners[0])) if partners else None
        for index, image in enumerate(images):
            image = (image.transpose(1, 2, 0) if channels_first else image).reshape(frame)
            if white:
                image = (
                    np.rint(image.astype(np.float32) * (255 / white)).clip(0, 255).astype(np.uint8)
                )
            if spec.channel_order == "bgr" and frame[2] >= 3:
                image = image[..., [2, 1, 0, 3][: frame[2]]]
            label = NoLabel("has no label") if names is None else _label(names[index].tolist())
            yield Sample(f"{file.name} image {index + 1}", label, image)

    unlabelled = InputError(
        f"{file} has no array of labels beside it, named like `y_train` or `train_labels`; name "
        "one with `label_key`, `labels` or `test_labels` (--label-key, --labels, --test-labels)"
    )
    return Source(
        str(file),
        samples,
        lambda: [file, *partners],
        lambda: count,
        unlabelled=None if partners else unlabelled,
    )


def _partners(file: Place, count: int, spec: DatasetSpec) -> list[Place]:
    """The arrays beside `file` that may be its labels."""
    beside = [
        other
        for other in children(file.parent)
        if ".npy" in other.name
        and other.name != file.name
        and role_of(other.name) == role_of(file.name)
    ]
    if spec.label_key:
        beside = [other for other in beside if column_key(spec.label_key) in _stem(other)]
    named = [other for other in beside if _NAMED_LIKE_LABELS.search(other.name)]
    numbered = [
        other for other in named if re.findall(r"\d+", other.name) == re.findall(r"\d+", file.name)
    ]
    arrays = [other for other in numbered or named or beside if is_array(head(other))]
    flat = [other for other in arrays if len(shape_of(other)) in (1, 2)]
    return [other for other in flat if shape_of(other)[0] == count] or (flat if named else [])


def _load(file: Place, local: IO[bytes]) -> np.ndarray:
    with local:  # the mapping outlives the file
        try:
            return np.asarray(np.load(local.name, mmap_mode="r", allow_pickle=False))
        except ValueError as error:
            raise InputError(f"{file} is cut off or damaged ({error}); get it again") from None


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


def _label(value: object) -> str | BadSample:
    if isinstance(value, list) and len(value) > 1:
        return marked(value, [str(number) for number in range(len(value))])
    return class_name(value)
