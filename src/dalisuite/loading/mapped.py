"""Read many records of a mapped `data.mdb` at once, by their offsets.

py-lmdb tells no offsets and fetches one record in a call, so this file walks the B-tree of LMDB's
0.9 format in NumPy. It writes nothing, and looks a record up only when it is first asked for.
"""

import functools
import math
import mmap
import struct
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from dalisuite.errors import InputError
from dalisuite.formats.records import KEY_DIGITS, Manifest, decode_record, encode_record

_META = struct.Struct(
    "<16xII16xI50xH24xQQ8xQ"
)  # magic, version, page size, depth, entries, root, txn
_MAGIC_AND_VERSION = (0xBEEFC0DE, 1)
_PAGE_HEADER, _END_OF_SLOTS = 16, 12
_NODE_FLAGS, _NODE_KEY, _NODE_VALUE = 4, 8, 8 + KEY_DIGITS
_ON_OVERFLOW_PAGES = 1
_FILE_TAGS, _BEFORE_LABEL = b"\x10\x04\x32", 6  # in a record, the bytes on both sides of a file
_GROUPS = np.arange(5)  # of seven bits, in a varint
PLACE_VALUES = 10 ** np.arange(KEY_DIGITS - 1, -1, -1, dtype=np.int32)
"""Of the digits of a record's key."""


class MappedRecords:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self._path, self._manifest = folder / "data.mdb", manifest
        with open(self._path, "rb") as file:
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        first = _META.unpack_from(self._map)
        self._require(first[:2] == _MAGIC_AND_VERSION and first[2] < len(self._map) // 2)
        newest = max(first, _META.unpack_from(self._map, first[2]), key=lambda meta: meta[-1])
        self._page_size, self._depth, entries, self._root = newest[2:6]
        self._require(entries == manifest.samples)
        # Each is 0 until the record has been looked up.
        self._starts = np.zeros(manifest.samples, np.int64)
        self._sizes = np.zeros(manifest.samples, np.uint32)
        self._labels_from_1 = np.zeros(manifest.samples, np.uint32)

    def read(self, ids: np.ndarray) -> tuple[Any, np.ndarray]:
        """Images and int32 labels. Small raw images of one size come as one array."""
        if self._manifest.encoding != "raw":
            (firsts, ends, found), whole = self._files(ids), np.frombuffer(self._map, np.uint8)
            return [whole[a:b] for a, b in zip(firsts.tolist(), ends.tolist(), strict=True)], found
        starts = self._locate(ids)
        if None not in self._manifest.shape:
            return self._gather(ids, starts)
        spans = zip(starts.tolist(), (starts + self._sizes[ids]).tolist(), strict=True)
        try:
            images, labels = zip(*(decode_record(self._map[a:b]) for a, b in spans), strict=True)
        except (DecodeError, ValueError, IndexError):
            raise self._damaged() from None
        return list(images), np.array(labels, np.int32)

    def read_ahead(self, ids: np.ndarray) -> None:
        """Have the kernel fetch these records from the disk, without waiting for them."""
        if self._manifest.size_bytes < self._manifest.samples * self._page_size:
            return  # small records lie in the tree's leaves, which a look-up has to wait for
        spans = zip(self._locate(ids).tolist(), self._sizes[ids].tolist(), strict=True)
        for start, size in sorted(spans):
            before = start % mmap.PAGESIZE
            self._map.madvise(mmap.MADV_WILLNEED, start - before, before + size)

    def sides(self, ids: np.ndarray) -> np.ndarray:
        """Height and width of these image files. Pillow would take a hundred times as long."""
        firsts, ends, _ = self._files(ids)
        is_png = self._at(firsts, "S4") == b"\x89PNG"
        sides = np.zeros((len(ids), 2), np.int64)
        sides[is_png] = self._at(firsts[is_png, None] + [20, 16], ">u4")
        rows, places = np.flatnonzero(~is_png), firsts[~is_png] + 2
        while len(rows):  # along the segments of all JPEGs at once, each until its frame
            marker, length, *own = self._at(places[:, None] + [0, 2, 5, 7], ">u2").T
            self._require((places < ends[rows]).all())
            sides[rows] = np.transpose(own)
            goes_on = (marker < 0xFFC0) | (marker > 0xFFC2)  # packing keeps no other kind of frame
            is_stray = (marker <= 0xFF00) | (marker == 0xFFFF)  # decoders pass over such bytes
            rows, places = (
                rows[goes_on],
                (places + np.where(is_stray, 1, length.astype(int) + 2))[goes_on],
            )
        return sides

    def _files(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each image file starts and ends, and its label. Protobuf would copy the files."""
        _, tags = self._varints((starts := self._locate(ids)) + 1)
        self._require((self._at(tags, f"S{len(_FILE_TAGS)}") == _FILE_TAGS).all())
        sizes, firsts = self._varints(tags + len(_FILE_TAGS))
        labels, ends = self._varints(firsts + sizes + _BEFORE_LABEL)
        self._require((ends == starts + self._sizes[ids]).all())
        return firsts, firsts + sizes, labels.astype(np.int32)

    def _gather(self, ids: np.ndarray, starts: np.ndarray) -> tuple[Any, np.ndarray]:
        """These records differ only in their pixels and in the label, a varint at their end."""
        header, label_at = self._raw_layout
        labels = self._labels_from_1[ids]
        if (new := labels == 0).any():
            self._require((self._at(starts[new], f"S{len(header)}") == header).all())
            found, ends = self._varints(starts[new] + label_at)
            self._require((ends == starts[new] + self._sizes[ids[new]]).all())
            labels[new] = self._labels_from_1[ids[new]] = found + 1
        shape: Any = self._manifest.shape
        starts, pixels = starts + len(header), math.prod(shape)
        images: Any
        if pixels > self._page_size:  # views, since a crop needs only a part
            images = [np.ndarray(shape, np.uint8, self._map, at) for at in starts.tolist()]
        else:
            images = self._at(starts, f"V{pixels}").view(np.uint8).reshape(-1, *shape)
        return images, (labels - 1).astype(np.int32)

    @functools.cached_property
    def _raw_layout(self) -> tuple[bytes, int]:
        """The bytes before a record's pixels, and where its label starts."""
        shape: Any = self._manifest.shape
        white = encode_record(np.full(shape, 255, np.uint8), 0)
        return white[: white.rindex(b"\xff") + 1 - math.prod(shape)], len(white) - 1

    def _varints(self, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The value of each, and where it ends."""
        groups = self._at(np.minimum(starts[:, None] + _GROUPS, len(self._map) - 1), "u1")
        last = (groups < 128).argmax(1)
        values = ((groups & 127) * (_GROUPS <= last[:, None])) @ 128**_GROUPS
        return values, starts + last + 1

    def _locate(self, ids: np.ndarray) -> np.ndarray:
        """Where each record starts."""
        if len(new := np.sort(ids[self._starts[ids] == 0])):  # sorted, neighbours share pages
            nodes = self._search(new)
            starts, sizes = nodes + _NODE_VALUE, self._at(nodes, "<u4")
            large = self._at(nodes + _NODE_FLAGS, "<u2") & _ON_OVERFLOW_PAGES != 0
            starts[large] = self._at(starts[large], "<i8") * self._page_size + _PAGE_HEADER
            self._require(0 < starts.min() and (starts + sizes).max() <= len(self._map))
            self._sizes[new], self._starts[new] = sizes, starts  # in this order, for other threads
        return self._starts[ids]

    def _search(self, ids: np.ndarray) -> np.ndarray:
        """The leaf node of each id, by a binary search in one page of each level."""
        digits = (ids[:, None] // PLACE_VALUES % 10 + ord("0")).astype(np.uint8)
        keys = digits.view(">u8").ravel().astype(np.uint64)  # these sort as the keys do
        pages = np.full(len(ids), self._root, np.int64)
        for _ in range(self._depth):
            pages *= self._page_size
            slot = pages + _PAGE_HEADER
            last = pages + self._at(pages + _END_OF_SLOTS, "<u2") - 2
            for bit in range(int((last - slot).max()).bit_length() - 1, 0, -1):
                probe = np.minimum(slot + (1 << bit), last)
                found = self._at(pages + self._at(probe, "<u2") + _NODE_KEY, ">u8")
                slot = np.where(found <= keys, probe, slot)
            nodes = pages + self._at(slot, "<u2")
            pages = self._at(nodes, "<i8") & (1 << 48) - 1  # in a branch, the child's number
        self._require((self._at(nodes + _NODE_KEY, ">u8") == keys).all())
        return nodes

    def _at(self, offsets: np.ndarray, dtype: str) -> np.ndarray:
        """A copy of the value that starts at each of these bytes."""
        count = len(self._map) - np.dtype(dtype).itemsize + 1
        try:
            return np.ndarray(count, dtype, self._map, strides=(1,))[offsets]
        except IndexError:
            raise self._damaged() from None

    def _require(self, holds: Any) -> None:
        if not holds:
            raise self._damaged()

    def _damaged(self) -> InputError:
        return InputError(f"{self._path} is damaged; pack the data again")
