"""Read every scalar of event files. TensorBoard's own reader samples, and hides damage."""

from __future__ import annotations

import functools
import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from google_crc32c import value as crc32c

_HEADER, _FOOTER = struct.Struct("<QI"), struct.Struct("<I")
# TensorProto's DataType: the field that holds such values, and their `struct` code when packed.
_NUMBERS = {
    1: ("float_val", "f"),
    2: ("double_val", "d"),
    3: ("int_val", "i"),
    4: ("int_val", "B"),
    5: ("int_val", "h"),
    6: ("int_val", "b"),
    9: ("int64_val", "q"),
    10: ("bool_val", "?"),
    19: ("half_val", "e"),
}
_RESTART = 1  # SessionLog.START


class Point(NamedTuple):
    value: float
    wall_time: float


Series = dict[str, dict[int, Point]]
"""Points by tag and step."""


@dataclass(frozen=True)
class Damage:
    file: Path
    offset: int
    cause: str
    is_cut_tail: bool = False
    """A kill leaves one of these."""

    def __str__(self) -> str:
        return f"{self.file} at offset {self.offset}: {self.cause}"


@dataclass
class Logs:
    runs: dict[str, Series] = field(default_factory=dict)
    """By folder, as TensorBoard names runs."""
    files: list[Path] = field(default_factory=list)
    damage: list[Damage] = field(default_factory=list)


@dataclass
class _File:
    series: Series
    started: float
    restart_step: int | None


def read_logs(root: Path) -> Logs:
    logs, by_folder = Logs(files=event_files(root)), defaultdict(list)
    for path in logs.files:
        folder = "." if path == root else str(path.parent.relative_to(root))
        by_folder[folder].append(_read_file(path, logs.damage))
    for folder, files in by_folder.items():
        merged: Series = {}
        # Neither names nor modification times give the order once a job has changed machines.
        for file in sorted(files, key=lambda file: file.started):
            _abandon(merged, file)
            for tag, points in file.series.items():
                merged.setdefault(tag, {}).update(points)
        logs.runs[folder] = {tag: dict(sorted(pts.items())) for tag, pts in merged.items() if pts}
    return logs


def event_files(root: Path) -> list[Path]:
    if root.is_file():
        return [root]
    found, visited = [], set()
    for parent, folders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders.sort()
        found += [Path(parent, n) for n in names if "tfevents" in n and not n.startswith("._")]
    return sorted(found)


def _abandon(merged: Series, later: _File) -> None:
    """A later file wins from its first step on, unless it is another writer with other tags."""
    first = later.restart_step
    if first is None and merged.keys() & later.series.keys():
        first = min(min(points) for points in later.series.values())
    if first is not None:
        for tag, points in merged.items():
            merged[tag] = {step: point for step, point in points.items() if step < first}


@functools.cache
def _protos() -> tuple[Any, type[Exception]]:
    from google.protobuf.message import DecodeError
    from tensorboard.compat.proto.event_pb2 import Event

    return Event, DecodeError


def _read_file(path: Path, damage: list[Damage]) -> _File:
    event_type, decode_error = _protos()
    file = _File(defaultdict(dict), float("inf"), None)
    for offset, record in _records(path, damage):
        try:
            event = event_type.FromString(record)
        except decode_error:
            damage.append(Damage(path, offset, "the record is not a TensorBoard event"))
            continue
        wall_time, step = event.wall_time, event.step
        if 0 < wall_time < file.started:
            file.started = wall_time
        for entry in event.summary.value:
            if (value := _scalar(entry)) is not None:
                file.series[entry.tag][step] = Point(value, wall_time)
        if not file.series and event.session_log.status == _RESTART:
            file.restart_step = step
    return file


def _scalar(entry: Any) -> float | None:
    kind = entry.WhichOneof("value")
    if kind == "simple_value":
        return entry.simple_value
    tensor = entry.tensor
    if kind != "tensor" or tensor.dtype not in _NUMBERS:
        return None
    plugin = entry.metadata.plugin_data.plugin_name
    if plugin not in ("", "scalars") or any(dim.size != 1 for dim in tensor.tensor_shape.dim):
        return None
    name, code = _NUMBERS[tensor.dtype]
    content = tensor.tensor_content
    if not content:
        number = next(iter(getattr(tensor, name)), 0)
        if code != "e":
            return float(number)
        content = struct.pack("<H", number & 0xFFFF)  # half_val holds bit patterns
    if len(content) != struct.calcsize(code):
        return None
    return float(struct.unpack(f"<{code}", content)[0])


def _masked_crc(data: bytes) -> int:
    crc = crc32c(data)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def _records(path: Path, damage: list[Damage]) -> Iterator[tuple[int, bytes]]:
    data, offset = path.read_bytes(), 0
    while offset < len(data):
        start = offset + _HEADER.size
        end = start
        if start <= len(data):
            length, length_crc = _HEADER.unpack_from(data, offset)
            if _masked_crc(data[offset : offset + 8]) != length_crc:
                damage.append(Damage(path, offset, "a record's length fails its checksum"))
                offset = _next_header(data, offset + 1)
                continue
            end += length
        if end + _FOOTER.size > len(data):
            damage.append(Damage(path, offset, "the last record is cut off", is_cut_tail=True))
            return
        record = data[start:end]
        if _masked_crc(record) == _FOOTER.unpack_from(data, end)[0]:
            yield offset, record
        else:
            damage.append(Damage(path, offset, "a record fails its checksum"))
        offset = end + _FOOTER.size


def _next_header(data: bytes, offset: int) -> int:
    # The upper four bytes of any real length are zero.
    while (zeros := data.find(b"\0\0\0\0", offset + 4)) >= 0 and zeros + 8 <= len(data):
        offset = zeros - 4
        if _masked_crc(data[offset : offset + 8]) == _HEADER.unpack_from(data, offset)[1]:
            return offset
        offset += 1
    return len(data)
