"""What the audit can find: one table of kinds, and a finding of one of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum


class Level(str, Enum):
    FAULT = "fault"
    WARNING = "warning"
    UNCHECKED = "unchecked"


@dataclass(frozen=True)
class Kind:
    name: str
    cause: str
    remedy: str


_KINDS = (
    Kind(
        "epoch",
        "A pass is empty, or training misses samples. It is a warning if the shuffle buffer and "
        "the last batch explain the number, and each pass misses others.",
        "Set `pad_last_batch=True` on the reader, and use `LastBatchPolicy.FILL` or `PARTIAL`.",
    ),
    Kind(
        "padding",
        "An evaluation pass misses samples, or repeats some that are no padding. Padding itself "
        "is a warning, since the program must leave it out of its score.",
        "Set `pad_last_batch=True` on the reader. Then use `LastBatchPolicy.PARTIAL`, or use "
        "`FILL` and leave the copies out of the score.",
    ),
    Kind(
        "shards",
        "Pipelines or processes that share a job read the same shard.",
        "Give each its rank over all nodes as `shard_id`, and their number as `num_shards`.",
    ),
    Kind(
        "overlap",
        "Evaluation reads samples of training. It is a warning if another evaluation does not.",
        "Evaluate on samples that training never reads.",
    ),
    Kind(
        "pairs",
        "Two readers of one pipeline are out of step, so an image meets another's mask or label.",
        "Give both readers matching files in one order, the same `seed`, and the same "
        "arguments for shuffling, sharding and padding.",
    ),
    Kind(
        "labels",
        "A sample has different labels in two passes, or a class folder in two readers.",
        "Number the classes once, and keep each label with its sample.",
    ),
    Kind(
        "shuffle",
        "Shuffled batches hold far fewer classes than the data's mix would give. It is a warning.",
        "Shuffle the data when you store it, or raise the reader's `initial_fill`.",
    ),
    Kind(
        "same-draws",
        "Two training passes have the same order and the same random draws. It is a warning if "
        "shards have the same draws.",
        "Build the pipeline once, or add the epoch to its `seed`.",
    ),
    Kind(
        "scale",
        "A mean and a deviation meant for 0 to 1 are given pixels up to 255, or the reverse.",
        "Give the mean and the deviation on the scale of the pixels.",
    ),
    Kind(
        "preprocessing",
        "Training and evaluation differ in colour order, normalising or layout. It is a warning "
        "if they differ in interpolation or antialiasing.",
        "Use the same arguments in both pipelines.",
    ),
    Kind(
        "random-test",
        "A random operator changes what evaluation delivers.",
        "Use that operator only in training.",
    ),
    Kind(
        "mask-blended",
        "Interpolation gives an integer image of a few values many new ones. It is a warning.",
        "If the image is a mask, pass `interp_type=types.INTERP_NN`.",
    ),
    Kind(
        "device",
        "DALI would refuse the graph's placement on a GPU.",
        "Change the operator's `device`, or move its input with `.gpu()` or `.cpu()`.",
    ),
)
KINDS = {kind.name: kind for kind in _KINDS}
AUDIT = "audit"
"""The kind of what is unchecked as a whole, and not for one kind."""


@dataclass(frozen=True)
class Site:
    """A line of the user's program."""

    file: str = ""
    line: int = 0


@dataclass(frozen=True)
class Finding:
    kind: str
    level: Level
    message: str
    file: str = ""
    line: int = 0
    remedy: str = ""
    data: str = ""
    """The split or the place of the data that it is about, if it is about one."""


def fault(kind: str, site: Site, message: str, remedy: str = "", data: str = "") -> Finding:
    remedy = remedy or KINDS[kind].remedy
    return Finding(kind, Level.FAULT, message, site.file, site.line, remedy, data)


def warning(kind: str, site: Site, message: str, remedy: str = "", data: str = "") -> Finding:
    remedy = remedy or KINDS[kind].remedy
    return Finding(kind, Level.WARNING, message, site.file, site.line, remedy, data)


def unchecked(kind: str, site: Site, message: str, data: str = "") -> Finding:
    return Finding(kind, Level.UNCHECKED, message, site.file, site.line, data=data)


def known_kinds(names: str | Iterable[str]) -> frozenset[str]:
    kinds = frozenset([names] if isinstance(names, str) else names)
    if unknown := sorted(kinds - KINDS.keys()):
        raise ValueError(f"{unknown[0]!r} is no kind of finding; the kinds are {', '.join(KINDS)}")
    return kinds
