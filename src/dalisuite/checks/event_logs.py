"""Read every scalar of event files. TensorBoard's own reader samples, and hides damage."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dalisuite.datasets.signatures import impostor
from dalisuite.formats.event_files import event_files
from dalisuite.formats.framing import CHECKSUM_BYTES, HEADER_BYTES, checksum, stated_length

if TYPE_CHECKING:
    from tensorboard.compat.proto.summary_pb2 import Summary


class Point(NamedTuple):
    value: float
    wall_time: float


Series = dict[str, dict[int, Point]]
"""Points by tag and step."""

History = dict[str, list[tuple[int, Point]]]
"""By tag, each point after its step. A step may have several."""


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
    histories: dict[str, History] = field(default_factory=dict)
    """By folder, as TensorBoard names runs."""
    files: list[Path] = field(default_factory=list)
    damage: list[Damage] = field(default_factory=list)
    last_written: dict[tuple[str, str], tuple[int, Point]] = field(default_factory=dict)
    """By folder and tag. It need not be the one with the highest step."""
    replaced: set[str] = field(default_factory=set)
    """The folders in which a later file has taken the place of an earlier one's points."""

    @cached_property
    def runs(self) -> dict[str, Series]:
        """The same, with only the last point of each step."""
        return {
            folder: {tag: dict(points) for tag, points in history.items()}
            for folder, history in self.histories.items()
        }


@dataclass
class _File:
    history: History = field(default_factory=lambda: defaultdict(list))
    started: float = math.inf
    restart: float = math.inf
    """The lowest step from which the writer said that it starts again."""


def read_logs(root: Path) -> Logs:
    logs, by_folder = Logs(files=event_files(root)), defaultdict(list)
    for path in logs.files:
        folder = "." if path == root else str(path.parent.relative_to(root))
        by_folder[folder].append(_read_file(path, logs.damage))
    for folder, files in by_folder.items():
        merged: History = {}
        # Neither names nor modification times give the order once a job has changed machines.
        for file in sorted(files, key=lambda file: file.started):
            _abandon(merged, file.restart)
            before = sum(map(len, [*merged.values(), *file.history.values()]))
            _continue(merged, file.history)
            if sum(map(len, merged.values())) < before:
                logs.replaced.add(folder)
            for tag, points in file.history.items():
                known = logs.last_written.get((folder, tag))
                if points and not (known and known[1].wall_time > points[-1][1].wall_time):
                    logs.last_written[folder, tag] = points[-1]
        logs.histories[folder] = {
            tag: sorted(points, key=lambda one: one[0]) for tag, points in merged.items() if points
        }
    return logs


def _abandon(history: History, first: float) -> None:
    for points in history.values() if first < math.inf else ():
        points[:] = [(step, point) for step, point in points if step < first]


def _continue(merged: History, later: History) -> None:
    """As in TensorBoard, a later file replaces each of its tags from that tag's first step on."""
    old = {tag: {step for step, _ in merged.get(tag, [])} for tag in later}
    new = {tag: {step for step, _ in points} for tag, points in later.items() if points}
    rewound = {
        tag
        for tag, steps in new.items()
        if len(old[tag]) > 1
        and min(steps) <= max(old[tag])
        and (len(steps) > 1 or steps <= old[tag])
    }
    for tag, steps in new.items():
        first, earlier = min(steps), merged.get(tag, [])
        # One stray point is no restart: Lightning's `validate` after `fit` may log at step 0.
        if tag in rewound or len(steps) > 1 or (rewound and first > 0):
            earlier = [(step, point) for step, point in earlier if step < first]
        merged[tag] = earlier + later[tag]


def _read_file(path: Path, damage: list[Damage]) -> _File:
    from google.protobuf.message import DecodeError
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog

    file = _File()
    for offset, record in _records(path, damage):
        try:
            event = Event.FromString(record)
        except DecodeError:
            damage.append(Damage(path, offset, "the record is not a TensorBoard event"))
            continue
        wall_time, step = event.wall_time, event.step
        if 0 < wall_time < file.started:
            file.started = wall_time
        if event.session_log.status == SessionLog.START:
            if file.restart < math.inf:  # a file's first start may follow its first points
                _abandon(file.history, step)
            file.restart = min(file.restart, step)
        for entry in event.summary.value:
            if (value := _scalar(entry)) is not None:
                file.history[entry.tag].append((step, Point(value, wall_time)))
    return file


def _scalar(entry: "Summary.Value") -> float | None:
    kind = entry.WhichOneof("value")
    if kind == "simple_value":
        return entry.simple_value
    if kind != "tensor" or entry.metadata.plugin_data.plugin_name not in ("", "scalars"):
        return None
    if any(dim.size != 1 for dim in entry.tensor.tensor_shape.dim):
        return None
    from tensorboard.util.tensor_util import make_ndarray

    try:
        values = make_ndarray(entry.tensor)
    except (KeyError, TypeError, ValueError):  # a type that NumPy lacks, or no value
        return None
    return float(values.item()) if values.dtype.kind in "biuf" else None


def _records(path: Path, damage: list[Damage]) -> Iterator[tuple[int, bytes]]:
    data, offset = path.read_bytes(), 0
    if data and stated_length(data) is None and (cause := impostor(data)):
        damage.append(Damage(path, 0, f"it {cause}"))
        return
    while offset < len(data):
        start = end = offset + HEADER_BYTES
        if start <= len(data):
            if (length := stated_length(data[offset:start])) is None:
                damage.append(Damage(path, offset, "a record's length fails its checksum"))
                offset = _next_header(data, offset + 1)
                continue
            end += length
        if end + CHECKSUM_BYTES > len(data):
            damage.append(Damage(path, offset, "the last record is cut off", is_cut_tail=True))
            return
        record = data[start:end]
        if checksum(record) == data[end : end + CHECKSUM_BYTES]:
            yield offset, record
        else:
            damage.append(Damage(path, offset, "a record fails its checksum"))
        offset = end + CHECKSUM_BYTES


def _next_header(data: bytes, offset: int) -> int:
    # The upper four bytes of any real length are zero.
    while (zeros := data.find(b"\0\0\0\0", offset + 4)) >= 0 and zeros + 8 <= len(data):
        offset = zeros - 4
        if stated_length(data[offset : offset + HEADER_BYTES]) is not None:
            return offset
        offset += 1
    return len(data)
