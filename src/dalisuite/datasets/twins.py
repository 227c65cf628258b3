"""Find the held-out images that have a near copy in training. docs/scores.md has the method."""

import itertools
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from dalisuite.formats.records import Twins, as_picture, decode_record, open_records, read_manifest

_SIDE, _BLUR = 24, 2
_MOST_HELD, _MOST_TRAINING, _CHUNK = 1000, 200_000, 2000
_NEIGHBOUR, _NEAR, _STANDS_OUT, _SAME = 10, 0.2, 0.2, 0.002
_PAIRS, _THREADS, _AT_ONCE = 6, 4, 32


def find_twins(train: Path, held_out: Sequence[Path]) -> list[Twins]:
    """A pack is shuffled, so its first images are a fair sample of it."""
    held = [next(_looks(folder, _MOST_HELD, _MOST_HELD)) for folder in held_out]
    looks, sums = (np.concatenate(part) for part in zip(*held, strict=True))
    closest = np.ones((len(looks), _NEIGHBOUR + 1), np.float32)
    best, is_copy = np.zeros(len(looks), np.int64), np.zeros(len(looks), bool)
    for number, (others, their_sums) in enumerate(_looks(train, _MOST_TRAINING, _CHUNK)):
        distances = 1 - looks @ others.T
        is_nearer = distances.min(1) < closest.min(1)
        best[is_nearer] = number * _CHUNK + distances.argmin(1)[is_nearer]
        closest = np.partition(np.hstack([closest, distances]), _NEIGHBOUR)[:, : _NEIGHBOUR + 1]
        is_copy |= np.isin(sums, their_sums)  # those have a warning of their own
    nearest = closest.min(1)
    # Where all images look alike, the nearest is hardly nearer than the next ten.
    is_twin = (nearest < _SAME) | (nearest < np.minimum(_NEAR, _STANDS_OUT * closest.max(1)))
    ends = np.cumsum([len(part) for part, _ in held])[:-1]
    return [
        Twins(
            looked_at=len(marks),
            found=int(marks.sum()),
            pairs=[[int(one), int(twins[one])] for one in np.flatnonzero(marks)[:_PAIRS]],
        )
        for marks, twins in zip(
            np.split(is_twin & ~is_copy, ends), np.split(best, ends), strict=True
        )
    ]


def _looks(folder: Path, most: int, chunk: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Thumbnails less their blur, as vectors of length 1, and the images' checksums."""
    blur = np.exp(-0.5 * (np.subtract.outer(*[np.arange(_SIDE)] * 2) / _BLUR) ** 2)
    blur = (blur / blur.sum(1, keepdims=True)).astype(np.float32)
    with open_records(folder) as records, ThreadPoolExecutor(_THREADS) as pool:
        stored = (record for _, record in itertools.islice(records.cursor(), most))
        looks: Iterator[tuple[np.ndarray, int]] = map(_look, stored)
        if read_manifest(folder).holds_photos:  # on small images, threads only fight over the GIL
            groups = iter(lambda: list(itertools.islice(stored, _AT_ONCE)), [])
            looks = itertools.chain.from_iterable(pool.map(_look, group) for group in groups)
        while some := list(itertools.islice(looks, chunk)):
            thumbnails = np.array([thumbnail for thumbnail, _ in some], np.float32)
            details = (thumbnails - blur @ thumbnails @ blur.T).reshape(len(some), -1)
            # A blank image gets no length, and so is like no other.
            lengths = np.linalg.norm(details, axis=1, keepdims=True).clip(1)
            yield details / lengths, np.array([checksum for _, checksum in some])


def _look(record: bytes) -> tuple[np.ndarray, int]:
    image = as_picture(stored := decode_record(record)[0])
    image.draft("L", (4 * _SIDE, 4 * _SIDE))  # a JPEG is then decoded small
    thumbnail = image.convert("L").resize((_SIDE, _SIDE), Image.Resampling.BOX)
    return np.asarray(thumbnail), zlib.crc32(stored)
