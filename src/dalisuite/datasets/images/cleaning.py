"""Clean a stream of samples on all cores, in order, with few of them in memory."""

import copy
import itertools
import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from dalisuite.datasets.archives import member_size
from dalisuite.datasets.images.decoding import (
    Stored,
    clean,
    content,
    formats,
    is_in_form,
    open_image,
)
from dalisuite.datasets.samples import BadSample, Sample
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.formats.records import LARGEST_SMALL_SIDE, Form

Cleaned = tuple[Sample, Stored | BadSample]

_LARGEST_RAW = LARGEST_SMALL_SIDE**2
_BATCH_BYTES = 2**18
_FILES_PER_BATCH = 4


def choose_form(spec: DatasetSpec, samples: Iterable[Sample]) -> Form:
    """Where the encoding is left open, the first images vote on it."""
    size = (spec.size[0], spec.size[1]) if spec.size else None
    votes: Counter[str] = Counter()
    for sample in itertools.islice(samples, 0 if spec.encoding else 32):
        try:
            image = open_image(content(sample.image))
        except BadSample:
            continue
        height, width = size or (image.height, image.width)
        scale = min(1, (spec.shorter_side or height) / min(height, width))
        height, width = round(height * scale), round(width * scale)
        small = height * width <= _LARGEST_RAW
        if image.format in ("JPEG", "MPO") and (image.size == (width, height) or not small):
            votes["jpeg"] += 1
        else:
            votes["raw" if small else "png"] += 1
    commonest = max(("png", "jpeg", "raw"), key=votes.__getitem__)
    encoding = spec.encoding or commonest
    return Form(size, spec.channels, encoding, spec.bit_depth, shorter_side=spec.shorter_side)


def cleaned(samples: Iterable[Sample], form: Form, threads: int | None) -> Iterator[Cleaned]:
    """Threads are enough, since Pillow decodes, resizes and encodes without the GIL."""
    formats()
    threads = threads or len(os.sched_getaffinity(0))
    pending: deque[Future[list[Cleaned]]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for batch in _batches(samples):
            # Pixels that need no work would only make the threads fight over the GIL.
            if not pending and batch and is_in_form(batch[0].image, form):
                yield from _clean_batch(batch, form)
                continue
            pending.append(pool.submit(_clean_batch, batch, form))
            if len(pending) > 2 * threads:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _batches(samples: Iterable[Sample]) -> Iterator[list[Sample]]:
    batch, size = [], 0
    for sample in samples:
        batch.append(sample)
        if isinstance(sample.image, np.ndarray):
            size += sample.image.size + 256
        elif isinstance(sample.image, bytes):
            size += len(sample.image) + 4096
        elif not isinstance(sample.image, BadSample) and (length := member_size(sample.image)):
            size += length + 4096
        else:
            size += _BATCH_BYTES // _FILES_PER_BATCH
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _clean_batch(batch: list[Sample], form: Form) -> list[Cleaned]:
    results: list[Cleaned] = []
    for sample in batch:
        if isinstance(sample.label, BadSample):
            results.append((sample, sample.label))
            continue
        try:
            results.append((sample, clean(content(sample.image), form)))
        except BadSample as problem:
            # A copy has no traceback, which would keep the image in memory.
            results.append((sample, copy.copy(problem)))
    return results
