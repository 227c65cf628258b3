"""Decode large photos once: a job reads them from a copy at the size that its crops need."""

import dataclasses
import itertools
import math
import statistics
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from dalisuite.formats import records
from dalisuite.formats.records import Manifest
from dalisuite.formats.scaling import encoded, scaled_down
from dalisuite.in_image.jobs import notes
from dalisuite.in_image.jobs.job import Job
from dalisuite.loading import Preprocess

_LARGE, _SAMPLED, _CHUNK = 720, 32, 16


def folder_of(job: Job, split: str) -> Path:
    """The split itself, or its copy. That stays until the run has ended, through a resume too."""
    source, side = job.splits[split], _side(job)
    if not side:
        return source
    copy = job.folder / notes.FOLDER / f"copy-of-{split}-at-{side}"
    if not copy.exists():
        manifest, scratch = records.read_manifest(source), Path(tempfile.mkdtemp(dir=copy.parent))
        records.write_pack(
            scratch,
            _scaled_records(source, manifest, side, job.threads),
            samples=manifest.samples,
            classes=manifest.classes,
            shape=[None, None, manifest.channels],
            encoding=manifest.encoding,
            origin={"earlier": list(map(dataclasses.asdict, manifest.forms)), "shorter_side": side},
        )
        with suppress(OSError):  # another of the job's processes was quicker
            scratch.rename(copy)
    return copy


def _side(job: Job) -> int | None:
    """The shorter side at which no crop is scaled up, if the photos are far larger than that."""
    preprocess = Preprocess(**job.preprocess)
    if not preprocess.crop or any(form.size for form in job.manifest.forms):
        return None
    narrowest = math.sqrt(0.75 * preprocess.min_area) if preprocess.random_crop else 1
    side = max(preprocess.shorter_side, math.ceil(preprocess.crop / narrowest))
    with records.open_records(job.splits["train"]) as stored:
        sides = [
            min(records.as_picture(records.decode_record(record)[0]).size)
            for _, record in itertools.islice(stored.cursor(), _SAMPLED)
        ]
    return side if statistics.mean(sides) >= max(_LARGE, 2 * side) else None


def _scaled_records(source: Path, manifest: Manifest, side: int, threads: int) -> Iterator[bytes]:
    scale = partial(_scaled_record, side=side, encoding=manifest.encoding)
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, manifest.samples, chunk := _CHUNK * threads):
            keys = map(records.record_key, range(manifest.samples)[start : start + chunk])
            with records.open_records(source) as stored:  # closing it frees the mapped pages
                chosen = list(map(stored.get, keys))
            yield from pool.map(scale, chosen)


def _scaled_record(record: bytes, side: int, encoding: str) -> bytes:
    stored, label = records.decode_record(record)
    image = records.as_picture(stored)
    if min(image.size) <= side:
        return record
    image.draft(None, (side, side))
    return records.encode_record(encoded(scaled_down(image, side), encoding), label)
