"""Samples parked on disk until their order and label numbers are known."""

import functools
import hashlib
import json
import mmap
import os
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from json.encoder import encode_basestring_ascii
from pathlib import Path
from typing import IO

import numpy as np

from dalisuite.datasets.console import progress
from dalisuite.datasets.origins import GROUPS, ORIGINS
from dalisuite.datasets.samples import ImageData
from dalisuite.errors import InputError
from dalisuite.formats.records import (
    INT32,
    MAX_SAMPLES,
    Manifest,
    Origin,
    encode_record,
    tensor_protos,
    write_pack,
)

# One entry of the index: where a sample starts, its length, its class, its group and its digest.
_ENTRY = struct.Struct("<QIII8s")
_FIELDS = np.dtype(
    [("start", "<u8"), ("length", "<u4"), ("label", "<u4"), ("group", "<u4"), ("digest", "<u8")]
)


@functools.cache
def _label_tensor(label: int) -> bytes:
    """The end of a record. Protobuf appends the tensors of messages that are joined as bytes."""
    record = tensor_protos()()
    record.protos.add(data_type=INT32, int32_data=[label])
    return record.SerializeToString()


def _image_tensor(image: ImageData) -> bytes:
    return encode_record(image, 0).removesuffix(_label_tensor(0))


@functools.lru_cache(maxsize=64)
def _before_pixels(shape: tuple[int, ...]) -> bytes:
    """Pixels come last in their tensor, so one encoding serves all images of a shape."""
    blank = np.zeros(shape, np.uint8)
    return _image_tensor(blank)[: -blank.size]


class Spool:
    """Samples are known by their position. All are added before any is looked at."""

    classes: list[str]
    """The class map, which is set once all are added."""

    def __init__(self, data: IO[bytes], index: IO[bytes], seed: int) -> None:
        self._data, self._index, self._seed = data, index, seed
        self._numbers: dict[str, int] = {}
        self.group_numbers: dict[str, int] = {}
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, origin: str, label: str, image: ImageData, group: str = "") -> None:
        if self._count == MAX_SAMPLES:
            raise InputError(f"{origin} is past the limit of {MAX_SAMPLES:,} samples; pack fewer")
        if isinstance(image, bytes):
            tensor = _image_tensor(image)
        else:
            tensor = _before_pixels(image.shape) + image.tobytes()
        digest = hashlib.sha256(b"%d\n%s" % (self._seed, tensor)).digest()
        start = self._data.tell()
        length = self._data.write(b"%s\n%s" % (encode_basestring_ascii(origin).encode(), tensor))
        number = self._numbers.setdefault(label, len(self._numbers))
        member = self.group_numbers.setdefault(group, len(self.group_numbers))
        self._index.write(_ENTRY.pack(start, length, number, member, digest))
        self._count += 1

    @functools.cached_property
    def _entries(self) -> np.ndarray:
        self._data.flush()
        self._index.flush()
        return np.frombuffer(mmap.mmap(self._index.fileno(), 0, prot=mmap.PROT_READ), _FIELDS)

    @property
    def digests(self) -> np.ndarray:
        """A seeded hash of each stored image."""
        return self._entries["digest"]

    @property
    def groups(self) -> np.ndarray:
        return self._entries["group"]

    @functools.cached_property
    def labels(self) -> np.ndarray:
        numbers = {name: number for number, name in enumerate(self.classes)}
        table = np.array([numbers[name] for name in self._numbers], np.int32)
        return table[self._entries["label"]]

    def names(self, positions: np.ndarray) -> set[str]:
        """The classes that occur among these samples."""
        names = list(self._numbers)
        return {names[number] for number in np.unique(self._entries["label"][positions])}

    def read(self, positions: np.ndarray) -> Iterator[tuple[bytes, bytes]]:
        """Each sample's line of the origins file, and its record."""
        handle = self._data.fileno()
        for first in range(0, len(positions), 4096):
            chunk = positions[first : first + 4096]
            entries = zip(self._entries[chunk].tolist(), self.labels[chunk].tolist(), strict=True)
            for (start, length, *_), label in entries:
                origin, _, tensor = os.pread(handle, length, start).partition(b"\n")
                yield origin + b"\n", tensor + _label_tensor(label)

    def origins(self, positions: np.ndarray) -> list[str]:
        return [json.loads(line) for line, _ in self.read(positions)]

    def write(
        self,
        folder: Path,
        name: str,
        positions: np.ndarray,
        groups: np.ndarray | None,
        origin: Origin,
        **facts: object,
    ) -> Manifest:
        """Shuffle these samples into a split. Their order depends on their content and the seed.

        `name` heads the progress, `groups` covers the spool, and `facts` go into the manifest.
        """
        order = positions[np.lexsort((self.labels[positions], self.digests[positions]))]
        # Unlike Generator, RandomState keeps its stream in every version of NumPy.
        np.random.RandomState(self._seed).shuffle(order)
        if groups is not None:
            np.savetxt(folder / GROUPS, groups[order], "%d")
            origin = origin | {"groups": len(np.unique(groups[order]))}

        def records() -> Iterator[bytes]:
            with open(folder / ORIGINS, "wb") as origins:
                for line, record in progress(self.read(order), name, "wrote", lambda: len(order)):
                    origins.write(line)
                    yield record

        return write_pack(
            folder, records(), samples=len(order), classes=self.classes, origin=origin, **facts
        )


@contextmanager
def spooling(folder: Path, seed: int) -> Iterator[Spool]:
    """The spool's files have no names, so that even a kill frees their space."""
    data, index = (tempfile.TemporaryFile(dir=folder, buffering=2**20) for _ in range(2))
    try:
        yield Spool(data, index, seed)
    finally:
        for file in (data, index):
            with suppress(OSError):  # on a full disk, closing repeats the error of the last write
                file.close()
