"""The indexed reader on 6,000,000 records, and on photos that are not in the page cache.

    ./suite python flax benchmarks/loaders/at_scale.py [PACKED_PHOTOS ...]

Each figure comes from a new process, and leaves out its imports.
"""

from __future__ import annotations

import dataclasses
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import lmdb
import numpy as np

import dalisuite
from dalisuite.common.files import file_sha256, write_json
from dalisuite.formats.records import Manifest, encode_record, record_key
from dalisuite.loading import Preprocess, training_iterator
from dalisuite.loading.feed import feed_from

SIZES, SHAPE, TURNS = (60_000, 6_000_000), (8, 8, 1), 3


def pack(folder: Path, samples: int) -> None:
    records = [encode_record(np.full(SHAPE, label, np.uint8), label) for label in range(10)]
    with lmdb.open(str(folder), 1 << 32, lock=False, sync=False, lib_version=0) as database:
        for first in range(0, samples, 60_000):
            entries = [(record_key(i), records[i % 10]) for i in range(first, first + 60_000)]
            with database.begin(write=True) as transaction:
                transaction.cursor().putmulti(entries, append=True)
    data, classes = folder / "data.mdb", list("0123456789")
    manifest = Manifest(samples, classes, [*SHAPE], "raw", file_sha256(data), data.stat().st_size)
    write_json(folder / "manifest.json", dataclasses.asdict(manifest))


def digits(folder: str) -> Any:
    return training_iterator(folder, 200, preprocess=Preprocess(dtype="uint8"), reader="indexed")


def first_batch(folder: str) -> float:
    start = time.perf_counter()
    jax.block_until_ready(next(digits(folder)))
    return time.perf_counter() - start


def unmapped_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) * 1024


def two_epochs(folder: str, samples: str) -> tuple[int, float]:
    """The memory that reading adds, and the correlation of a sample's two places."""
    places = np.ones((2, int(samples)), np.int32)
    before, iterator = unmapped_bytes(), digits(folder)
    for epoch in places:
        for step, batch in enumerate(iterator.epoch()):
            epoch[np.asarray(batch.ids)] = 200 * step + np.arange(200)
    return unmapped_bytes() - before, np.corrcoef(places[0], places[1])[0, 1]


def cold_epoch(folder: str, reader: str) -> float:
    """Images per second, from opening the iterator to the end of its first epoch."""
    with open(Path(folder, "data.mdb"), "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    start, how = time.perf_counter(), Preprocess(crop=224, dtype="uint8")
    iterator = training_iterator(folder, 64, preprocess=how, reader=reader)
    for batch in iterator.epoch():
        jax.block_until_ready(batch)
    return iterator.manifest.samples / (time.perf_counter() - start)


def feed_ceiling(folder: str, batch_size: str) -> float:
    """Records per second that one thread can offer to DALI, with their crops."""
    how = Preprocess(crop=224, dtype="uint8")
    iterator: Any = training_iterator(folder, int(batch_size), preprocess=how, reader="indexed")
    feed = feed_from(iterator._shards[0], iterator._reader._records, 0, 1)
    deque(iterator.epoch(), 0)
    start = time.thread_time()
    deque(itertools.islice(feed, 100), 0)
    return 100 * int(batch_size) / (time.thread_time() - start)


def alone(measure: Callable[..., Any], *arguments: object) -> Any:
    command = [sys.executable, "-B", __file__, "--measure", measure.__name__, *map(str, arguments)]
    variables = {**os.environ, "PYTHONPATH": str(Path(dalisuite.__file__).parents[1])}
    return json.loads(subprocess.check_output(command, env=variables).splitlines()[-1])


def medians(measure: Callable[..., float], *cases: tuple[object, ...]) -> list[float]:
    turns = [[alone(measure, *case) for case in cases] for _ in range(TURNS)]
    return [statistics.median(values) for values in zip(*turns, strict=True)]


def main(photos: list[str]) -> None:
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        folders, memory = [Path(scratch, str(samples)) for samples in SIZES], []
        for folder, samples in zip(folders, SIZES, strict=True):
            pack(folder, samples)
            added, correlation = alone(two_epochs, folder, samples)
            memory.append(added)
            print(f"{samples:,} records: correlation {correlation:.4f}, {added / 1e6:.0f} MB")
        print(f"Bytes for each further sample: {np.diff(memory)[0] / np.diff(SIZES)[0]:.1f}")
        small, large = medians(first_batch, *((folder,) for folder in folders))
        print(f"First batch: {small:.3f} s and {large:.3f} s, {large / small:.2f} times")
    for name in photos:
        ours, stock = medians(cold_epoch, (name, "indexed"), (name, "caffe2"))
        print(f"{name}, cold: {ours:.0f} images/s, caffe2 {stock:.0f}, {ours / stock:.2f} times")
        small, large = medians(feed_ceiling, (name, 64), (name, 256))
        print(f"{name}, the feed alone: {small:.0f} records/s in 64s, {large:.0f} in 256s")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])))
    else:
        main(sys.argv[1:])
