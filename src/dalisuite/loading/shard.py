"""What one DALI pipeline is asked to deliver."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dalisuite.formats.records import Manifest
from dalisuite.loading.preprocess import Preprocess

Augment = Callable[[Any], Any]
"""From a DALI node of uint8 HWC images to another."""


@dataclass(frozen=True)
class Shard:
    folder: Path
    manifest: Manifest
    preprocess: Preprocess
    batch_size: int
    """Of all shards together."""
    shard_id: int
    num_shards: int
    device: Any
    threads: int
    is_training: bool = False
    augment: Augment | None = None
    seed: int = 0
    shuffle_bytes: int = 0
    """Of the Caffe2 reader's windows in this process, together."""
    cuts_thin: bool = False
    """Whether the pipeline has the operators that find the middle of a thin image."""
    decodes_whole: bool = False
    """Whether it decodes all of an image before a random crop."""

    @property
    def rows(self) -> int:
        return self.batch_size // self.num_shards

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.manifest.samples / self.batch_size)

    @property
    def is_encoded(self) -> bool:
        return self.manifest.encoding != "raw"

    @property
    def has_random_crops(self) -> bool:
        return self.is_training and bool(self.preprocess.crop) and self.preprocess.random_crop

    @property
    def fields(self) -> list[str]:
        """Those of a `Batch` that its pipeline delivers, in order."""
        optional = {"crops": self.has_random_crops, "unaugmented": self.augment}
        return ["images", "labels", "ids", *filter(optional.get, optional)]

    @property
    def image_shape(self) -> tuple[int, ...]:
        """Height, width and channels after the crop."""
        sides = (self.preprocess.crop or side or 0 for side in self.manifest.shape[:2])
        return (*sides, self.manifest.channels)

    @property
    def on_gpu(self) -> bool:
        return self.device.platform == "gpu"

    @property
    def device_id(self) -> int | None:
        return self.device.local_hardware_id if self.on_gpu else None
