"""Note which records a program's iterators deliver in each pass. It only reads what DALI made."""

import itertools
import os
import weakref
import zlib
from array import array
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from dalisuite.jobs import notes
from dalisuite.jobs.reads import Reads
from dalisuite.programs.wrapping import around

_READERS = {"Caffe2", "Caffe", "File", "TFRecord", "Webdataset"}
_SOURCES = ("path", "paths", "file_root", "file_list", "files")
_DIGESTED_BYTES = 1 << 17
"""For each batch on average. So of large batches, the first and every so many are digested."""
_numbers = itertools.count()


def watch_pipelines(dali: Any, reads: Reads) -> None:
    """DALI's readers open their files where Python does not see it."""

    @around(dali.Pipeline, "build")
    def build(original: Any, pipe: Any, *arguments: Any) -> None:
        is_new = not getattr(pipe, "_built", True)
        original(pipe, *arguments)
        with suppress(Exception):  # another version of DALI must still run the program
            for reader in _readers(pipe) if is_new else ():
                notes.add(reads.run, "reader")
                for path in _paths(_arguments(reader)):
                    reads.add(path, may_be_folder=True)


def watch_iterators(plugin: Any, run: Path) -> None:
    kind = plugin.DALIGenericIterator

    @around(kind, "__init__")
    def init(original: Any, iterator: Any, *arguments: Any, **named: Any) -> None:
        iterator._watch = watch = _Watch(run)
        watch.is_prefetching = True  # the constructor draws a batch, and delivers it later
        original(iterator, *arguments, **named)
        watch.is_prefetching = False
        watch.guarded(watch.start, iterator)
        weakref.finalize(iterator, watch.guarded, watch.end_pass, False)

    @around(kind, "_get_outputs")
    def get_outputs(original: Any, iterator: Any) -> Any:
        outputs = original(iterator)
        iterator._watch.guarded(iterator._watch.fetched, outputs)
        return outputs

    @around(kind, "_next_impl")
    def next_batch(original: Any, iterator: Any) -> Any:
        batch = original(iterator)
        if not iterator._watch.is_prefetching:
            iterator._watch.guarded(iterator._watch.delivered, iterator, batch)
        return batch


class _Watch:
    """Of one iterator. It holds 8 bytes for each sample of the pass that is under way."""

    def __init__(self, run: Path) -> None:
        self._run, self._number = run, next(_numbers)
        self.is_prefetching = self._is_broken = self._is_resumed = False
        self._names: list[list[int]] = []
        self._hashes: list[array[int]] = []
        self._readers: list[dict[str, Any]] = []
        self._expected = self._batches = self._digested = 0

    def guarded(self, step: Any, *arguments: Any) -> None:
        """Whatever goes wrong here, the program goes on, and nothing is claimed of the iterator."""
        try:
            if not self._is_broken:
                step(*arguments)
        except Exception as error:
            self._is_broken = True
            notes.add(self._run, "unseen", why=repr(error))

    def start(self, iterator: Any) -> None:
        described = [_described(pipe) for pipe in iterator._pipes]
        self._readers = [] if None in described else described  # type: ignore[assignment]
        self._hashes = [array("q") for _ in described]
        is_restored = any(pipe.is_restored_from_checkpoint for pipe in iterator._pipes)
        drawn = iterator.batch_size * (iterator._first_batch is not None)
        self._is_resumed = is_restored and iterator._counter != drawn
        notes.add(self._run, "iterator", readers=sum(len(_readers(p)) for p in iterator._pipes))

    def fetched(self, outputs: list[Any]) -> None:
        self._names = [_names(lists) for lists in outputs]

    def delivered(self, iterator: Any, batch: dict[str, Any]) -> None:
        self._digest(batch)
        if not (self._readers and all(self._names) and iterator._size > 0):
            raise LookupError("DALI does not name its samples, or its passes have no end")
        if not self._hashes[0]:
            self._expected = _due(iterator, self._readers)
        for hashes, names in zip(self._hashes, self._names, strict=True):
            hashes.extend(names)
        drops_next = iterator._advance_and_check_drop_last(dry_run=True, end_iteration=False)
        if drops_next or iterator._counter >= iterator._size:
            # With `size=`, a program may end its passes early on purpose.
            self.end_pass(bool(iterator._reader_name) or iterator._size >= self._expected, iterator)

    def end_pass(self, is_whole: bool, iterator: Any = None) -> None:
        if not (self._hashes and self._hashes[0]):
            return
        parts = [np.frombuffer(hashes, np.int64) for hashes in self._hashes]
        pairs = itertools.combinations(zip(self._readers, parts, strict=True), 2)
        # Without padding, a reader runs on into the next shard. That is a fault of the epoch.
        shared = [len(np.intersect1d(a, b)) for (x, a), (y, b) in pairs if x["shard"] == y["shard"]]
        delivered, self._hashes = np.concatenate(parts), [array("q") for _ in parts]
        delivered.sort()  # in place, where `np.unique` would take three times the memory
        repeated = int(np.count_nonzero(delivered[1:] == delivered[:-1]))
        notes.add(
            self._run,
            "pass",
            reader=self._readers[0],
            is_whole=is_whole and not self._is_resumed,
            drops=iterator is not None and iterator._last_batch_policy.name == "DROP",
            expected=self._expected,
            seen=len(delivered) - repeated,
            repeated=repeated,
            shared=max(shared, default=0),
        )
        self._is_resumed = False

    def _digest(self, batch: dict[str, Any]) -> None:
        digest, self._batches = 0, self._batches + 1
        if self._digested > _DIGESTED_BYTES * (self._batches - 1):
            return
        for shard in (shard for part in batch.values() for shard in part.addressable_shards):
            digest = zlib.crc32(np.ascontiguousarray(shard.data), digest)
            self._digested += shard.data.nbytes
        iterator = [self._number, [reader["shard"] for reader in self._readers]]
        notes.add(self._run, "batch", of=iterator, digest=f"{self._batches}:{digest:08x}")


def _readers(pipe: Any) -> list[Any]:
    return [op for op in getattr(pipe, "_ops", None) or () if "readers" in type(op._op).__module__]


def _arguments(reader: Any) -> dict[str, Any]:
    return reader._op._init_args


def _listed(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())


def _paths(given: dict[str, Any]) -> list[str]:
    root = given.get("file_root") or ""
    files = [os.path.join(root, file) for file in _listed(given.get("files"))]
    keys = ("path", "paths", "index_path", "index_paths", "file_list")
    return [
        *(files or _listed(root or None)),
        *(p for key in keys for p in _listed(given.get(key))),
    ]


def _described(pipe: Any) -> dict[str, Any] | None:
    """Of a pipeline with one reader, whose samples each have a name of their own."""
    if len(readers := _readers(pipe)) != 1 or type(readers[0]._op).__name__ not in _READERS:
        return None
    given, (meta,) = _arguments(readers[0]), pipe.reader_meta().values()
    listed = [Path(file).read_text().splitlines() for file in _listed(given.get("file_list"))]
    files = Counter(line.rsplit(None, 1)[0] for lines in listed for line in lines if line.strip())
    files.update(name for key in ("files", "path", "paths") for name in _listed(given.get(key)))
    if max(files.values(), default=1) > 1:  # on purpose, and DALI gives the copies one name
        return None
    paths = next(_listed(given[key]) for key in _SOURCES if given.get(key))
    return {
        "source": os.path.commonpath(list(map(os.path.realpath, paths))),
        "files": hash(tuple(sorted(files))),
        "records": meta["epoch_size"],
        "shard": meta["shard_id"],
        "shards": meta["number_of_shards"],
        "pads": bool(meta["pad_last_batch"]),
        "shuffles": bool(given.get("random_shuffle") or given.get("shuffle_after_epoch")),
    }


def _due(iterator: Any, readers: list[dict[str, Any]]) -> int:
    """How many records the pass that begins should deliver."""
    records, shards = readers[0]["records"], readers[0]["shards"]
    if len(readers) >= shards:  # it has all of the shards, or each pipeline has files of its own
        return sum({(r["source"], r["files"]): r["records"] for r in readers}.values())
    now = iterator._shards_id if iterator._reader_name else [r["shard"] for r in readers]
    return sum(records * (int(n) + 1) // shards - records * int(n) // shards for n in set(now))


def _names(outputs: Any) -> list[int]:
    """A hash of each sample's name, from the first output that has kept them."""
    for tensors in outputs:
        if _name(tensors[0]) and all(names := list(map(_name, tensors))):
            return names
    return []


def _name(tensor: Any) -> int:
    try:
        return hash(tensor.source_info())  # 0 for no name
    except UnicodeDecodeError as error:  # DALI 1.53 lets a record's first bytes follow its key
        return hash(error.object)
