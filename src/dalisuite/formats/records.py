"""The packed data set: Caffe2 records in an LMDB, beside a manifest. See docs/formats.md."""

from __future__ import annotations

import errno
import functools
import io
import mmap
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from dalisuite.common.files import file_sha256, write_json
from dalisuite.errors import InputError
from dalisuite.formats import migrations, versioned
from dalisuite.formats.findings import Finding

if TYPE_CHECKING:
    import numpy as np
    from PIL import Image

FORMAT_VERSION = 2
KEY_DIGITS = 8
MAX_SAMPLES = 10**KEY_DIGITS
MAX_PIXELS = 200_000_000
DEFAULT_TEST_SHARE = 0.2
LARGEST_SMALL_SIDE = 256
"""Larger images count as photos: they are stored compressed, and cropped as they load."""
SHUFFLE_BYTES = 1 << 30
"""How much of a pack each process of a job mixes at a time, with the stock reader."""

# Values of Caffe2's TensorProto.DataType.
INT32, BYTE, STRING = 2, 3, 4
_TRANSACTION_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Form:
    """How one packing stores its images."""

    size: tuple[int, int] | None
    """Height and width, or None to keep each image's own."""
    channels: int | None
    """None is grey for as long as the images are."""
    encoding: str
    bit_depth: int | None = None
    """How many of a deep image's bits are in use, or None for all."""
    channel_order: str | None = None
    """Of the raw pixels in the source."""
    shorter_side: int | None = None
    """Larger images are scaled down to it, in proportion."""


def as_form(stored: dict[str, Any]) -> Form:
    return versioned.typed(Form, {"size": None} | stored)


class HoldOut(TypedDict, total=False):
    of: str
    """The SHA-256 of the split that it was cut from."""
    share: float
    fold: int


class Twins(TypedDict):
    looked_at: int
    found: int
    pairs: list[list[int]]
    """Some examples, each the id of a held-out image and of its twin in training."""


class Origin(TypedDict, total=False):
    """How a split came to be. It also has each key of the data set that is not at its default."""

    train: str
    test: str
    test_share: float
    shorter_side: int
    fingerprint: str
    declared: dict[str, str]
    """Which part of the source serves as each split, if the source declares them."""
    earlier: list[dict[str, Any]]
    """The forms of earlier packs, in a pack of a pack."""
    groups: int
    hold_out: HoldOut
    twins: Twins
    """Of a hold-out's validation split."""


@dataclass(frozen=True)
class Manifest:
    samples: int
    classes: list[str]
    """Class names in label order."""
    shape: list[int | None]
    """Height, width and channels. Height and width are None where the images differ in size."""
    encoding: str
    """`raw`, `png` or `jpeg`."""
    sha256: str
    """Of `data.mdb`."""
    size_bytes: int
    """Of `data.mdb`."""
    origin: Origin = field(default_factory=Origin)
    skipped: list[dict[str, str]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    """What packing saw, at its own level. Only the training split has them."""
    format_version: int = FORMAT_VERSION

    @property
    def channels(self) -> int:
        return self.shape[2] or 1

    @property
    def forms(self) -> tuple[Form, ...]:
        """Those that the images went through, in order. A pack of a pack has several."""
        own = {**self.origin, "channels": self.channels, "encoding": self.encoding}
        return tuple(map(as_form, [*self.origin.get("earlier", []), own]))

    @property
    def holds_photos(self) -> bool:
        return not all(side and side <= LARGEST_SMALL_SIDE for side in self.shape[:2])


def as_manifest(stored: dict[str, Any]) -> Manifest:
    return versioned.typed(Manifest, migrations.manifest(stored))


def read_manifest(folder: Path) -> Manifest:
    """Read the manifest, and check that `data.mdb` has the size that it states."""
    manifest, size = versioned.read(
        folder / "manifest.json",
        FORMAT_VERSION,
        lambda stored: (as_manifest(stored), (folder / "data.mdb").stat().st_size),
        "`dalisuite pack` writes it",
    )
    # LMDB maps the file, so reading past a cut would end the process with SIGBUS.
    if size != manifest.size_bytes:
        raise InputError(
            f"{folder / 'data.mdb'} is cut off or changed: it has {size} bytes and its manifest "
            f"says {manifest.size_bytes}; pack the data again"
        )
    return manifest


def record_key(sample_id: int) -> bytes:
    return b"%0*d" % (KEY_DIGITS, sample_id)


@functools.cache
def tensor_protos() -> Any:
    """The message class of Caffe2's `TensorProtos`, cut to the fields that image records use."""
    return message_class(
        TensorProto=[
            "repeated int64 dims 1",
            "optional int32 data_type 2",
            "packed float float_data 3",
            "packed int32 int32_data 4",
            "optional bytes byte_data 5",
            "repeated bytes string_data 6",
            "packed int64 int64_data 10",
        ],
        TensorProtos=["repeated TensorProto protos 1"],
    )


def message_class(**messages: list[str]) -> Any:
    """The protobuf class of the last message. Each field is `LABEL TYPE NAME NUMBER`."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file: Any = descriptor_pb2.FileDescriptorProto(name="records.proto")
    for message, fields in messages.items():
        add = file.message_type.add(name=message).field.add
        for label, kind, name, number in map(str.split, fields):
            count = "LABEL_OPTIONAL" if label == "optional" else "LABEL_REPEATED"
            typed = {"type_name": kind} if kind in messages else {"type": f"TYPE_{kind.upper()}"}
            added = add(name=name, number=int(number), label=count, **typed)
            added.options.packed = label == "packed"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    descriptor = pool.FindMessageTypeByName(message)
    factory: Any = message_factory
    if hasattr(factory, "GetMessageClass"):
        return factory.GetMessageClass(descriptor)
    return factory.MessageFactory(pool).GetPrototype(descriptor)  # Paxml's protobuf 3.19


def encode_record(image: bytes | np.ndarray, label: int) -> bytes:
    """`image` is the bytes of an image file, or uint8 pixels of shape (height, width, channels)."""
    record = tensor_protos()()
    if isinstance(image, bytes):
        record.protos.add(data_type=STRING, string_data=[image])
    else:
        record.protos.add(data_type=BYTE, dims=image.shape, byte_data=image.tobytes())
    record.protos.add(data_type=INT32, int32_data=[label])
    return record.SerializeToString()


def decode_record(data: bytes) -> tuple[bytes | np.ndarray, int]:
    """The inverse of `encode_record`."""
    import numpy as np

    image, label = tensor_protos().FromString(data).protos
    if image.data_type == STRING:
        return image.string_data[0], label.int32_data[0]
    return np.frombuffer(image.byte_data, np.uint8).reshape(image.dims), label.int32_data[0]


def as_picture(stored: bytes | np.ndarray) -> Image.Image:
    """A record's image in Pillow."""
    from PIL import Image

    if isinstance(stored, bytes):
        Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit is lower
        return Image.open(io.BytesIO(stored))
    return Image.fromarray(stored[..., 0] if stored.shape[-1] == 1 else stored)


@contextmanager
def open_records(folder: Path) -> Iterator[Any]:
    """A read transaction on a packed data set. It needs no write access and no lock file."""
    import lmdb

    read_manifest(folder)
    with lmdb.open(str(folder), readonly=True, lock=False, lib_version=0) as database:
        with database.begin() as transaction:
            yield transaction


def write_pack(folder: Path, records: Iterable[bytes], **facts: Any) -> Manifest:
    """Store encoded records under the ids from 0, and their manifest, which `facts` complete."""
    folder.mkdir(parents=True, exist_ok=True)
    _write_lmdb(folder, _batches(records))
    data = folder / "data.mdb"
    _end_last_key(data)
    manifest = Manifest(sha256=file_sha256(data), size_bytes=data.stat().st_size, **facts)
    write_json(folder / "manifest.json", asdict(manifest))
    return manifest


def _batches(records: Iterable[bytes]) -> Iterator[list[tuple[bytes, bytes]]]:
    batch, size = [], 0
    for sample_id, record in enumerate(records):
        batch.append((record_key(sample_id), record))
        size += len(record) + 128
        if size >= _TRANSACTION_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _write_lmdb(folder: Path, batches: Iterable[list[tuple[bytes, bytes]]]) -> None:
    import lmdb

    # The file stores its map size, which therefore follows from the records alone.
    map_size = 2**20
    try:
        # DALI cannot open the files of LMDB 1.0.
        with lmdb.open(
            os.fsdecode(folder), map_size, lock=False, sync=False, mode=0o777, lib_version=0
        ) as database:
            for batch in batches:
                map_size += 2**20 + sum(3 * len(record) + 128 for _, record in batch) >> 16 << 16
                database.set_mapsize(map_size)
                with database.begin(write=True) as transaction:
                    transaction.cursor().putmulti(batch, append=True)
    except lmdb.Error as error:
        # LMDB reports the short write on a full disk as an I/O error.
        raise OSError(errno.ENOSPC, str(error)) from None


def _end_last_key(data: Path) -> None:
    """DALI 1.53 reads a key up to the next zero byte, and dies of SIGBUS if the file ends first."""
    with open(data, "r+b") as file:
        file.seek(-mmap.PAGESIZE, os.SEEK_END)
        if re.search(rb"\d{%d}[^\0]*\Z" % KEY_DIGITS, file.read()):
            file.write(bytes(mmap.PAGESIZE))
