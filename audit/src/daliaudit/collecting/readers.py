"""Describe a reader from its arguments, and tell whether two readers are in step."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from daliaudit import operators
from daliaudit.evidence import Source
from daliaudit.findings import Finding, fault, unchecked

# The others, such as those of video, give many samples the name of one file.
_NAMING = {"caffe", "caffe2", "coco", "file", "fits", "mxnet", "numpy", "tfrecord", "webdataset"}
_STORES = ("path", "paths", "filenames", "manifest_filepaths")


def digest(parts: Iterable[object]) -> str:
    text = "\0".join(map(str, parts)).encode(errors="surrogateescape")
    return hashlib.blake2b(text, digest_size=8).hexdigest()


def _paths(value: Any) -> list[str]:
    """One or several, each text or a `Path`."""
    return [str(path) for path in (value if isinstance(value, list | tuple) else [value]) if path]


class Reader:
    def __init__(self, operator: operators.Operator, meta: dict[str, Any]) -> None:
        self.operator, self._meta = operator, meta
        self.given = operators.arguments(operator)
        name = operators.schema_name(operator).lower()
        self._format = name.removeprefix("readers__").removesuffix("reader")
        self.records: int = meta["epoch_size"]

    @cached_property
    def root(self) -> str:
        """The folder that the names of its samples count from."""
        listing = _paths(self.given.get("file_list"))
        root = self.given.get("file_root") or (os.path.dirname(listing[0]) if listing else ".")
        return os.path.join(os.path.realpath(root), "")

    @cached_property
    def _listed(self) -> tuple[list[str], list[int]]:
        """The files that it was given one by one, and their labels if they have any."""
        if self._format not in ("file", "numpy", "fits") or not self.given.get("file_list"):
            return _paths(self.given.get("files")), list(self.given.get("labels") or ())
        text = os.fsdecode(Path(self.given["file_list"]).read_bytes())
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        if self._format != "file":
            return lines, []
        rows = [line.rsplit(None, 1) for line in lines]
        return [file for file, _ in rows], [int(label) for _, label in rows]

    @cached_property
    def _stores(self) -> list[str]:
        return [os.path.realpath(path) for key in _STORES for path in _paths(self.given.get(key))]

    @cached_property
    def why_unnamed(self) -> str | None:
        if self._format not in _NAMING:
            return f"`{operators.shown_name(self.operator)}` gives samples no names of their own"
        parts = self._listed[0] or self._stores
        return "the reader lists a file twice" if len(set(parts)) < len(parts) else None

    def describe(self, delivers_labels: bool) -> Source:
        parts = self._listed[0] or self._stores
        # Arguments that choose among the files under one root, or among the parts of a record
        choice = [self.given.get(key) for key in ("file_filter", "file_filters", "ext")]
        choice += [self.root, self.records, *_paths(self.given.get("annotations_file"))]
        is_buffered = bool(self.given.get("random_shuffle"))
        return Source(
            site=operators.site(self.operator),
            records=self.records,
            place=self._place(),
            data=digest([*choice, *sorted(parts)]),
            order=digest(parts),
            shard=self._meta["shard_id"],
            shards=self._meta["number_of_shards"],
            sticks=bool(self._meta["stick_to_shard"]),
            pads=bool(self._meta["pad_last_batch"]),
            shuffles=is_buffered or bool(self.given.get("shuffle_after_epoch")),
            buffer=int(self.given.get("initial_fill", 1024)) if is_buffered else 0,
            classes=self._classes() if delivers_labels and self._format == "file" else {},
        )

    def _place(self) -> str:
        if self._stores:
            return os.path.commonpath(self._stores)
        folders = {file.rpartition("/")[0] for file in self._listed[0]} or {""}
        places = [os.path.normpath(os.path.join(self.root, folder)) for folder in folders]
        return os.path.realpath(os.path.commonpath(places))

    def _classes(self) -> dict[str, int]:
        """Empty unless each folder has one label, and each label one folder."""
        files, labels = self._listed
        if not files:
            folders = sorted(entry.name for entry in os.scandir(self.root) if entry.is_dir())
            return {folder: label for label, folder in enumerate(folders)}
        parents = (file.rpartition("/")[0].rpartition("/")[2] for file in files)
        pairs = set(zip(parents, map(int, labels), strict=False))
        classes = dict(sorted(pairs))
        return classes if len(pairs) == len(set(classes.values())) else {}

    @cached_property
    def keys(self) -> list[str] | None:
        """Its files' names in order, without the beginning and the end that all of them share."""
        files = self._listed[0]
        if not files and self._format in ("file", "numpy"):
            patterns = _paths(self.given.get("file_filter") or self.given.get("file_filters"))
            found = (Path(self.root).rglob(pattern) for pattern in patterns or ["*.*"])
            files = sorted(map(str, itertools.chain(*found)))
        if len(files) != self.records:
            return None
        names = [os.path.splitext(os.path.basename(file))[0] for file in files]
        start = len(os.path.commonprefix(names).rstrip("0123456789"))
        end = len(os.path.commonprefix([name[::-1] for name in names]).rstrip("0123456789"))
        return [name[start : len(name) - end] for name in names]

    def ordering(self, batch_size: int) -> dict[str, object]:
        """The arguments that decide in which order it delivers its list."""
        meta, given = self._meta, self.given
        is_sharded = meta["number_of_shards"] > 1
        is_buffered = bool(given.get("random_shuffle"))
        seed = seed_of(self.operator)
        is_ragged = self.records % (batch_size * meta["number_of_shards"]) > 0
        return {
            "random_shuffle": is_buffered,
            "shuffle_after_epoch": bool(given.get("shuffle_after_epoch")),
            "shuffle_after_epoch_seed": given.get("shuffle_after_epoch_seed"),
            "seed": is_buffered and (self.operator.name if seed is None else seed),
            "initial_fill": is_buffered and min(given.get("initial_fill", 1024), self.records),
            "num_shards": meta["number_of_shards"],
            "shard_id": meta["shard_id"],
            "stick_to_shard": is_sharded and bool(meta["stick_to_shard"]),
            "pad_last_batch": is_ragged and bool(meta["pad_last_batch"]),
        }


def seed_of(operator: operators.Operator) -> int | None:
    """Its own. Without one, it gets the next from the pipeline's seed."""
    seed = operators.arguments(operator).get("seed")
    return None if seed is None or seed < 0 else int(seed)


def out_of_step(readers: list[Reader], batch_size: int) -> Iterator[Finding]:
    """Readers are taken for a pair if their files' names match, or else their lengths."""
    for first, second in itertools.combinations(readers, 2):
        if first.describe(False).data == second.describe(False).data:
            continue  # two draws from one data set, as for mixup
        cause = _difference(first, second, batch_size)
        if not cause:
            continue
        site, other = operators.site(second.operator), operators.site(first.operator)
        message = f"this reader and that of line {other.line} {cause}"
        if _have_matching_files(first, second):
            yield fault("pairs", site, f"{message}, so their samples do not belong together")
        elif first.records == second.records:
            yield unchecked("pairs", site, f"{message}, and nothing shows if they are a pair")


def _have_matching_files(first: Reader, second: Reader) -> bool:
    if first.keys is None or second.keys is None:
        return first.records == second.records
    ours, theirs = set(first.keys), set(second.keys)
    return len(ours & theirs) >= 0.95 * len(ours | theirs)


def _difference(first: Reader, second: Reader, batch_size: int) -> str | None:
    ours, theirs = first.ordering(batch_size), second.ordering(batch_size)
    if keys := [key for key in ours if ours[key] != theirs[key]]:
        return f"do not share their `{keys[0]}`"
    if first.records != second.records:
        return f"have {second.records:,} and {first.records:,} samples"
    if first.keys and second.keys and first.keys != second.keys:
        if _have_matching_files(first, second):
            return "list their files in different orders"
    return None
