"""Samples parked on disk until their order and label numbers are known."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import tempfile
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import numpy as np

from dalisuite.errors import InputError
from dalisuite.records import INT32, MAX_SAMPLES, encode_record, tensor_protos


@functools.cache
def _label_tensor(label: int) -> bytes:
    """The end of a record. Protobuf appends the tensors of messages that are joined as bytes."""
    record = tensor_protos()()
    record.protos.add(data_type=INT32, int32_data=[label])
    return record.SerializeToString()


class Spool:
    """Memory holds 20 bytes per sample. Samples are known by their position in the spool."""

    def __init__(self, file: IO[bytes], seed: int) -> None:
        self._file = file
        self._hasher = hashlib.blake2b(digest_size=8, salt=seed.to_bytes(8, "little"))
        self._offsets = array("Q", [0])
        self._digests = bytearray()
        self._labels = array("I")
        self._numbers: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._labels)

    def add(self, origin: str, label: str, image: bytes | np.ndarray) -> None:
        if len(self._labels) == MAX_SAMPLES:
            raise InputError(f"{origin} is past the limit of {MAX_SAMPLES:,} samples; pack fewer")
        tensor = encode_record(image, 0).removesuffix(_label_tensor(0))
        written = self._file.write(b"%s\n%s" % (json.dumps(origin).encode(), tensor))
        hasher = self._hasher.copy()
        hasher.update(tensor)
        self._digests += hasher.digest()
        self._offsets.append(self._offsets[-1] + written)
        self._labels.append(self._numbers.setdefault(label, len(self._numbers)))

    @property
    def digests(self) -> np.ndarray:
        """A seeded hash of each stored image."""
        return np.frombuffer(self._digests, "<u8")

    def names(self, positions: np.ndarray) -> list[str]:
        """The classes that occur among these samples."""
        names = list(self._numbers)
        return [names[number] for number in np.unique(np.asarray(self._labels)[positions])]

    def labels(self, classes: list[str]) -> np.ndarray:
        """Each sample's label under this class map."""
        numbers = {name: number for number, name in enumerate(classes)}
        table = np.array([numbers[name] for name in self._numbers], np.int32)
        return table[np.asarray(self._labels)]

    def read(self, position: int, label: int = 0) -> tuple[bytes, bytes]:
        """A sample's line of the origins file, and its record."""
        self._file.flush()
        start = self._offsets[position]
        entry = os.pread(self._file.fileno(), self._offsets[position + 1] - start, start)
        cut = entry.index(b"\n") + 1
        return entry[:cut], entry[cut:] + _label_tensor(label)


@contextmanager
def spooling(folder: Path, seed: int) -> Iterator[Spool]:
    """The spool's file has no name, so that even a kill frees its space."""
    file = tempfile.TemporaryFile(dir=folder, buffering=2**20)
    try:
        yield Spool(file, seed)
    finally:
        with suppress(OSError):  # on a full disk, closing repeats the error of the last write
            file.close()
