"""What every loader is asked to do."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from dalisuite.formats.records import Manifest, decode_record, open_records, read_manifest

Batches = Iterator[tuple[Any, Any]]
"""Endless images and labels. Images are uint8, or float32 if the loader has normalised them."""

MEAN, STD = 127.5, 127.5


@dataclass(frozen=True)
class Workload:
    folder: str
    scratch: str
    """Where a peer writes the samples in its own format."""
    crop: int | None
    batch_size: int
    threads: int

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest(Path(self.folder))

    @property
    def is_encoded(self) -> bool:
        return self.manifest.encoding != "raw"

    @property
    def samples_compared(self) -> int:
        """How many show whether a loader does the same work as the others."""
        return 1000 if self.crop else 10000

    def samples(self) -> Iterator[tuple[Any, int]]:
        with open_records(Path(self.folder)) as records:
            for _, record in records.cursor():
                yield decode_record(record)


def random_window(height: int, width: int) -> tuple[int, int, int, int]:
    """Top, left, height and width: 8 to 100% of the area, in a ratio of 3:4 to 4:3."""
    for _ in range(10):
        area = height * width * random.uniform(0.08, 1)
        ratio = math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
        rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < rows <= height and 0 < columns <= width:
            return (
                random.randint(0, height - rows),
                random.randint(0, width - columns),
                rows,
                columns,
            )
    return 0, 0, height, width
