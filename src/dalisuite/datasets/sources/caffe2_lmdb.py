"""An existing Caffe2 LMDB, packed here or by another program."""

import functools
import math
import os
import struct
from collections.abc import Generator
from pathlib import Path
from typing import IO, Any

import lmdb
import numpy as np
from google.protobuf.message import DecodeError
from lmdb.verify import VerifyError, verify

from dalisuite.common.files import file_sha256
from dalisuite.datasets.origins import GROUPS, read_groups
from dalisuite.datasets.places import Place, on_disk, read, size
from dalisuite.datasets.samples import BadSample, Group, ImageData, Sample, Samples, Source
from dalisuite.datasets.signatures import impostor, starts_like_image
from dalisuite.datasets.sources.labels import declared_name
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError
from dalisuite.formats import versioned
from dalisuite.formats.findings import fault
from dalisuite.formats.kinds import sentence
from dalisuite.formats.records import FORMAT_VERSION, Manifest, as_manifest, tensor_protos

_MAGIC = struct.pack("<I", 0xBEEFC0DE)
# In a meta page of LMDB 0.9: the page size, the count of records, and the last page in use.
_META = struct.Struct("<40xI76xQ8xQ")


def is_lmdb(start: bytes) -> bool:
    return _MAGIC in (start[16:20], start[24:28])


def open_lmdb(file: Place, spec: DatasetSpec) -> list[Source]:
    """`file` is `data.mdb`. A manifest beside it gives the class names and the file's sum."""
    manifest, listed = _manifest(file), file.parent / GROUPS
    classes, forms = (manifest.classes, manifest.forms) if manifest else (None, ())
    files = [file, file.parent / "manifest.json"] if manifest else [file]
    if manifest and listed.exists():
        files.append(listed)

    @functools.cache
    def checked() -> tuple[IO[bytes], int]:
        local = on_disk(file)
        count = check_structure(Path(local.name), file)
        if manifest and file_sha256(Path(local.name)) != manifest.sha256:
            raise InputError(f"{file} differs from the sum in its manifest; copy or pack it again")
        return local, count

    def samples() -> Samples:
        name = file.parent.name if file.name == "data.mdb" else file.name
        numbers = read_groups(listed, manifest) if manifest else []  # type: ignore[arg-type]
        groups = map(Group, map(str, numbers))
        for key, record in records(Path(checked()[0].name), file):
            origin, group = f"{name} key {key}", next(groups, None)
            try:
                tensor, label = tensors(record)[:2]
                image = image_of(tensor)
                if not (spec.channel_order or manifest) and _has_colour(image):
                    raise InputError(sentence(fault("channel-order", "unknown", source=str(file))))
                cells = (
                    label.int32_data or label.int64_data or label.float_data or label.string_data
                )
                name_of_class = declared_name(list(cells), classes)
                yield Sample(origin, name_of_class, image, forms=forms, group=group)
            except BadSample as problem:
                yield Sample(origin, problem, problem)

    return [Source(str(file), samples, lambda: files, lambda: checked()[1], classes)]


def _has_colour(image: ImageData) -> bool:
    """Whether these are pixels that swapping red and blue would change."""
    return isinstance(image, np.ndarray) and bool((image[..., :1] != image[..., 2:3]).any())


def _manifest(file: Place) -> Manifest | None:
    beside = file.parent / "manifest.json"
    if file.name != "data.mdb" or not beside.exists():
        return None
    if b'"format_version"' not in beside.read_bytes():  # another program's
        return None
    return versioned.read(beside, FORMAT_VERSION, as_manifest, "copy it again, or remove it")  # type: ignore[arg-type]


def check_structure(path: Path, file: Place) -> int:
    """LMDB trusts its file, and ends the process on a cut or damaged one. So look first.

    `path` is `file` on a disk. The result is the count of records.
    """
    start = read(path, 2**17)
    if start[24:28] == _MAGIC:
        raise InputError(
            f"{file} is an LMDB 1.0 file, which DALI cannot open; write it in the format of "
            "LMDB 0.9 (`lib_version=0` in py-lmdb)"
        )
    if not is_lmdb(start):
        raise InputError(f"{file} {impostor(start) or 'is not an LMDB file, or is cut off'}")
    length, (count, stated) = size(path), _stated(start)
    # Free pages at the end may be absent. But the verifier takes memory for each stated page.
    if stated <= 2 * length + 2**24:
        try:
            problems = verify(str(path), subdir=False)
        except (VerifyError, struct.error) as error:
            problems = [str(error)]
        if not problems:
            return count
    if length < stated:
        raise InputError(
            f"{file} is cut off: it ends after {length:,} bytes; download or copy it again"
        )
    raise InputError(f"{file} is damaged ({problems[0]}); download or copy it again")


def _stated(start: bytes) -> tuple[int, float]:
    """The count of records and the size, from the further of the two meta pages."""
    try:
        page = _META.unpack_from(start)[0]
        last, count = max(_META.unpack_from(start, at)[:0:-1] for at in (0, page))
        return count, (last + 1) * page
    except struct.error:
        return 0, math.inf


def records(path: Path, file: Place) -> Generator[tuple[str, bytes], None, None]:
    """The keys and values of a file that `check_structure` has passed."""
    try:
        # The map size that the file states may be more than this process can have.
        with (
            lmdb.open(
                os.fsdecode(path), path.stat().st_size, subdir=False, readonly=True, lock=False
            ) as database,
            database.begin() as transaction,
        ):
            for number, (key, record) in enumerate(transaction.cursor()):
                # A Datum starts with its channels or its data, and TensorProtos with a tensor.
                if number == 0 and record[:1] in (b"\x08", b"\x22"):
                    raise InputError(
                        f"{file} is a Caffe LMDB of Datum records, not a Caffe2 one; pack the "
                        "images that it was made from"
                    )
                yield key.decode(errors="backslashreplace"), record
    except lmdb.Error as error:
        raise InputError(f"{file} cannot be read ({error}); copy it again") from None


def tensors(record: bytes) -> Any:
    try:
        found = tensor_protos().FromString(record).protos
    except DecodeError:
        found = []
    if len(found) < 2:
        raise BadSample("is not a Caffe2 record of an image and a label")
    return found


def image_of(tensor: Any) -> ImageData:
    if len(tensor.string_data) == 1:
        return tensor.string_data[0]
    data, dims = tensor.byte_data, list(tensor.dims)
    if not data:
        raise BadSample("holds neither an image file nor pixels as bytes")
    if len(dims) < 2:
        return data
    if len(dims) <= 3 and min(dims) > 0 and math.prod(dims) == len(data):
        pixels = np.frombuffer(data, np.uint8).reshape(*dims[:2], -1)
        if pixels.shape[2] <= 4:
            return pixels
        if dims[0] in (1, 3):  # Caffe2's own tools can put the channels first
            return pixels.transpose(1, 2, 0)
    elif starts_like_image(data):  # a file, under the dims of its picture
        return data
    raise BadSample("has {:,} bytes of shape {}, which is not an image", len(data), dims)
