"""Measure what the audit costs, in CPU time. It needs Pillow, and exits with 1 over a limit.

The audit works on the program's thread, so that thread's time is compared with and without it. In
the time of all threads, the difference would be lost in the noise of the decoder.
"""

import math
import os
import struct
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from nvidia.dali import Pipeline, fn
from PIL import Image

from daliaudit import collecting, hooks
from daliaudit.evidence import Evidence
from daliaudit.judging import judge

BATCH = 64
Graph = Callable[[], Any]


def write_photos(folder: Path) -> list[str]:
    """Smooth colours with grain, of ImageNet's usual size. Links make an epoch of them."""
    random = np.random.default_rng(0)
    for number in range(256):
        coarse = Image.fromarray(random.integers(256, size=(12, 16, 3), dtype=np.uint8))
        pixels = np.asarray(coarse.resize((500, 375))) * 0.9 + random.random((375, 500, 3)) * 25
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.jpg", quality=90)
    for number in range(256, 10_000):
        os.link(folder / f"{number % 256}.jpg", folder / f"{number}.jpg")
    return sorted(map(str, folder.iterdir()))


def built(graph: Graph, is_watched: bool = True) -> Any:
    with Pipeline(BATCH, 2, 0) as pipeline:
        pipeline.set_outputs(*graph())
    if not is_watched:
        pipeline._daliaudit_watch = None
    pipeline.build()
    return pipeline


def us_per_sample(graph: Graph, batches: int) -> tuple[float, float]:
    """What the audit adds to the program's thread, and the unwatched cost on all threads."""
    pipelines = built(graph), built(graph, is_watched=False)
    own: list[list[float]] = [[], []]
    whole = []
    for _ in range(15):
        for times, pipeline in zip(own, pipelines, strict=True):
            before = time.thread_time(), time.process_time()
            for _batch in range(batches):
                pipeline.run()
            times.append(time.thread_time() - before[0])
        whole.append(time.process_time() - before[1])
    scale = 1e6 / (batches * BATCH)
    return float(np.median(own[0]) - np.median(own[1])) * scale, float(np.median(whole)) * scale


def write_records(file: Path, count: int) -> dict[str, str]:
    """In MXNet's format, 36 bytes each, so that reading them costs next to nothing."""
    records = (struct.pack("<IIIfQQ4x", 0xCED7230A, 28, 0, n % 10, n, 0) for n in range(count))
    file.write_bytes(b"".join(records))
    file.with_suffix(".idx").write_text("".join(f"{n}\t{36 * n}\n" for n in range(count)))
    return {"path": str(file), "index_path": str(file.with_suffix(".idx"))}


def whole_audit(file: Path, count: int, ranks: int) -> tuple[float, float, float]:
    """For two epochs: its seconds, and for each sample the bytes on disk and the judge's peak."""
    files = write_records(file, count)
    began = time.thread_time()
    with tempfile.TemporaryDirectory() as folder, hooks.recording(folder):
        for rank in range(ranks):
            shard = {
                "shard_id": rank,
                "num_shards": ranks,
                "random_shuffle": True,
                "tensor_init_bytes": 64,
            }
            pipeline = built(lambda shard=shard: fn.readers.mxnet(**files, **shard))
            for _ in range(2 * count // ranks // BATCH):
                pipeline.run()
        judge(Evidence(folder))
        seconds = time.thread_time() - began
        stored = sum(file.stat().st_size for file in Path(folder).iterdir())
        tracemalloc.start()
        judge(Evidence(folder))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return seconds, stored / count / 2, peak / count / 2


def measure(folder: Path) -> list[tuple[str, float, float]]:
    (folder / "photos").mkdir()
    photos = write_photos(folder / "photos")
    encoded = [np.fromfile(photo, np.uint8) for photo in photos[:BATCH]]

    def training(files: Any, *labels: Any) -> Any:
        images = fn.random_resized_crop(fn.decoders.image(files, device="mixed"), size=224)
        return fn.crop_mirror_normalize(images, mean=120, std=60), *labels

    def from_files() -> Any:
        labels = [number % 10 for number in range(len(photos))]
        return training(*fn.readers.file(files=photos, labels=labels, random_shuffle=True))

    with tempfile.TemporaryDirectory() as evidence, hooks.recording(evidence):
        added, whole = us_per_sample(from_files, 4)
        fed, _ = us_per_sample(lambda: [fn.external_source(lambda: encoded)], 20)
    sizes = (3_200, 2), (32_000, 2), (32_000, 20)
    turns = [[whole_audit(folder / "records", *size) for size in sizes] for _ in range(3)]
    (small, _, _), (large, stored, peak), (many, _, _) = np.median(turns, axis=0)
    return [
        ("Share of a JPEG pipeline's CPU time", added / whole, 0.05),
        ("µs for a reader's sample", added, 10),
        ("µs for an external source's sample", fed, 10),
        ("Bytes on disk for a sample", stored, 16),
        ("Bytes for a sample while judging", peak, math.inf),
        ("Ten times the samples, over once", large / small, 10),
        ("Ten times the ranks, over once", many / large, 10),
    ]


if __name__ == "__main__":
    os.environ.pop(collecting.DIGESTS, None)
    with tempfile.TemporaryDirectory() as scratch:
        rows = measure(Path(scratch))
    for name, value, limit in rows:
        print(f"{name:40}{value:8.3f}   limit {limit}")
    sys.exit(any(value > limit for _, value, limit in rows))
