"""Tell a batch's samples apart, and read their labels."""

import math
import zlib
from collections import defaultdict, deque
from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import numpy as np

from daliaudit import operators
from daliaudit.operators import Node

_ON_A_LABELS_WAY = (
    *("Cast", "Constant", "Copy", "ExpandDims", "OneHot", "Reshape", "Squeeze"),
    *("TensorSubscript", "SubscriptDimCheck", "ArithmeticGenericOp"),
)
_NUMBERS = ("INT8", "INT16", "INT32", "INT64", "UINT", "FLOAT")
_DIGESTED_VALUES = 256
_BACKGROUND = 0.9
"""A sample that has one value in this share of its excerpt is digested whole."""
_TINY_BYTES = 32


def _hashes(names: Iterable[bytes]) -> Any:
    """Of 64 bits, and unlike Python's own, the same in every process."""
    return np.frombuffer(b"".join([blake2b(n, digest_size=8).digest() for n in names]), "<u8")


def on_host(batch: Any) -> list[Any]:
    """The samples of one of DALI's batches as arrays, which DALI may soon write to again."""
    batch = batch.as_cpu()
    return [np.asarray(batch[index]) for index in range(len(batch))]


def checksum(outputs: Any, start: int = 0) -> tuple[int, int]:
    """Of all values, and their number of bytes."""
    size = 0
    for batch in outputs:
        if not batch.dtype.name.endswith("_TYPE"):  # NumPy has no form for DALI's enums
            for array in on_host(batch):
                start = zlib.crc32(np.ascontiguousarray(array), start)
                size += array.nbytes
    return start, size


class Names:
    """A reader names each sample, and most operators hand that name on."""

    def __init__(self, outputs: list[int], root: str) -> None:
        self._outputs, self._root = outputs, root.encode(errors="surrogateescape")

    def ids(self, outputs: Any) -> Any:
        """None if no output has kept the names."""
        for index in self._outputs:
            batch = outputs[index]
            names = [_name(batch[position]) for position in range(len(batch))]
            if all(names):
                self._outputs = [index]  # another output may have other names
                return _hashes(name if name[0] == 47 else self._root + name for name in names)
        self._outputs = []
        return None


def _name(tensor: Any) -> bytes:
    try:
        return tensor.source_info().encode()
    except UnicodeDecodeError as error:  # DALI 1.53 lets a record's first bytes follow its key
        return error.object


class Contents:
    """The samples of an `external_source` have no names, so digests of what it fed stand in."""

    def __init__(self) -> None:
        self._waiting: dict[str, deque[Any]] = defaultdict(deque)
        self._chosen: str | None = None
        self._sizes: dict[str, float] = {}
        self._variety: dict[str, int] = {}
        self.levels: dict[str, int] = {}
        """How many values the first integer images of each input have."""

    @property
    def is_tiny(self) -> bool:
        return max(self._sizes.values(), default=0) < _TINY_BYTES

    @property
    def is_empty(self) -> bool:
        """Whether every batch that was fed has come out."""
        return not self._waiting[self._chosen or ""]

    def fed(self, name: str, batch: Any) -> None:
        if self._chosen not in (None, name):
            return
        arrays = _arrays(batch)
        if arrays and name not in self._sizes:
            self._sizes[name] = sum(array.nbytes for array in arrays) / len(arrays)
            self._variety[name] = len(zlib.compress(b"".join(map(_excerpt, arrays))))
            if arrays[0].ndim > 1 and arrays[0].dtype.kind in "iu":
                self.levels[name] = levels(arrays)
        self._waiting[name].append(_hashes(map(_excerpt, arrays)) if arrays else None)

    def ids(self, _: Any) -> Any:
        """Of the oldest batch that was fed, which is the one that has just come out."""
        self._chosen = self._chosen or self._most_telling()
        waiting = self._waiting[self._chosen]
        return waiting.popleft() if waiting else None

    def _most_telling(self) -> str:
        """The largest input, unless it varies far less than another, as masks do beside images."""
        enough = max(self._variety.values(), default=0) / 2
        varied = [name for name, variety in self._variety.items() if variety >= enough]
        return max(varied, key=self._sizes.__getitem__, default="")


def _arrays(batch: Any) -> list[Any]:
    """Empty for data on a GPU, which would be slow to fetch."""
    if hasattr(batch, "as_cpu"):
        return on_host(batch) if type(batch).__name__ == "TensorListCPU" else []
    is_listed = isinstance(batch, list | tuple)
    first = batch[0] if is_listed and batch else batch
    if hasattr(first, "__cuda_array_interface__") or type(first).__name__ == "PyCapsule":
        return []
    return [np.asarray(sample) for sample in (batch if is_listed else np.asarray(batch))]


def _excerpt(array: Any) -> bytes:
    """Of a large sample, values from all over it. An odd step meets every row and channel."""
    if array.nbytes <= 4 * _DIGESTED_VALUES:
        return array.tobytes()
    values = array.ravel()
    some = values[:: array.size // _DIGESTED_VALUES | 1].tobytes()
    if some.count(some[: array.itemsize]) * array.itemsize > _BACKGROUND * len(some):
        return zlib.crc32(values).to_bytes(4, "little") + some  # what differs may lie between
    return array.size.to_bytes(8, "little") + some


def levels(arrays: list[Any]) -> int:
    """How many values a few images have."""
    return len(np.unique(some_values(arrays)))


def some_values(arrays: list[Any]) -> Any:
    return np.concatenate([array.ravel()[:: array.size >> 16 | 1] for array in arrays[:8]])


class Labels:
    """The first output that comes straight from a source, and is one integer for each sample."""

    def __init__(self, outputs: list[Node]) -> None:
        self._ways = {index: operators.upstream([node]) for index, node in enumerate(outputs)}
        self._ways = {index: way for index, way in self._ways.items() if is_direct(way)}
        self._output: int | None = None
        self._is_one_hot = False
        self.steps = ""

    def choose(self, outputs: Any, allowed: list[int]) -> None:
        for index in (index for index in allowed if index in self._ways):
            way, batch = self._ways[index], outputs[index]
            self._is_one_hot = operators.schema_name(way[0]) == "OneHot"
            if self._is_one_hot or _is_class_number(batch):
                keys = ("expression_desc", "integer_constants", "real_constants")
                given = [operators.arguments(operator) for operator in way]
                self.steps = " ".join(str(g[key]) for g in given for key in keys if key in g)
                self._output = index
                return

    def read(self, outputs: Any) -> Any:
        """None if there are none, or if they have turned out to differ in length."""
        if self._output is None or not outputs[self._output].is_dense_tensor():
            return None
        batch = outputs[self._output]
        rows = batch.as_cpu().as_array().reshape(len(batch), -1)
        if self._is_one_hot:
            return rows.argmax(1)
        if rows.shape[1] != 1:
            return None
        if rows.dtype == np.int32:
            return rows[:, 0]
        labels = rows[:, 0].astype(float)
        return np.where(abs(labels) < 2**30, labels, 0)  # nor is NaN stored


def _is_class_number(batch: Any) -> bool:
    """MXNet's records hold it as a float."""
    if math.prod(batch[0].shape()) != 1 or not batch.dtype.name.startswith(_NUMBERS):
        return False
    return all(np.all(array % 1 == 0) for array in on_host(batch))


def is_direct(way: list[operators.Operator]) -> bool:
    """Whether these operators only change the form of a label."""
    steps = [operator for operator in way if not operators.is_source(operator)]
    names = map(operators.schema_name, steps)
    return len(way) == len(steps) + 1 and all(name.endswith(_ON_A_LABELS_WAY) for name in names)
