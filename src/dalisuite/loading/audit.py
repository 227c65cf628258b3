"""Prove a data path: count what a model consumed, and compare batches with their records."""

from __future__ import annotations

import base64
import io
import math
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from dalisuite.formats.records import decode_record, open_records, record_key
from dalisuite.loading.placement import to_host
from dalisuite.loading.preprocess import THIN

if TYPE_CHECKING:
    from dalisuite.loading.iterators import Batch, BatchIterator

_SAMPLES_COMPARED = 8
# Mean difference over one image, in grey levels out of 255. JPEG decoders and resampling filters
# round differently; lossless pixels differ by float16's rounding at most.
_EXACT, _RESAMPLED = 0.2, 4.0


class Audit:
    """The books of one iterator."""

    def __init__(self, iterator: BatchIterator) -> None:
        self._folder = iterator.folder
        self._manifest = iterator.manifest
        self._preprocess = iterator.preprocess
        self._seen = np.zeros(iterator.manifest.samples, bool)
        self._epochs: list[dict[str, int]] = []
        self._compared = 0
        self._problems: list[str] = []

    def count(self, epoch: int, ids: Any, mask: Any) -> None:
        """Enter the ids that went into one step."""
        if not self._epochs or self._epochs[-1]["epoch"] != epoch:
            self._seen[:] = False
            self._epochs.append({"epoch": epoch, "seen": 0, "repeated": 0})
        real = to_host(ids)[to_host(mask).astype(bool)]
        new = len(set(real[~self._seen[real]].tolist()))
        self._seen[real] = True
        self._epochs[-1]["seen"] += new
        self._epochs[-1]["repeated"] += len(real) - new

    def compare(self, batch: Batch) -> None:
        """Check a few samples from across the batch against the LMDB, read without DALI."""
        mask = to_host(batch.mask)
        real = np.argwhere(mask)
        chosen = tuple(real[:: math.ceil(len(real) / _SAMPLES_COMPARED)].T)
        if batch.unaugmented is None:
            mean, std = self._preprocess.statistics(self._manifest.channels)
            images = to_host(batch.images)[chosen]
            images = self._preprocess.model_input(images, self._manifest.channels) * std + mean
        else:
            images = to_host(batch.unaugmented)[chosen]
        labels, ids = to_host(batch.labels)[chosen], to_host(batch.ids)[chosen]
        labels = labels.argmax(-1) if labels.ndim == 2 else labels
        crops = [None] * len(ids) if batch.crops is None else to_host(batch.crops)[chosen].tolist()
        lossy = self._preprocess.crop or self._manifest.encoding == "jpeg"
        with open_records(self._folder) as records:
            for sample, pixels, label, crop in zip(ids, images, labels, crops, strict=True):
                stored_image, stored_label = decode_record(records.get(record_key(sample)))
                error = np.abs(pixels - self._expected_pixels(stored_image, crop)).mean()
                self._compared += 1
                if label != stored_label:
                    self._note(f"sample {sample} came with label {label}, not {stored_label}")
                if not error <= (_RESAMPLED if lossy else _EXACT):
                    self._note(f"sample {sample} came with pixels {error:.1f} grey levels off")

    def summary(self) -> dict[str, Any]:
        """`epochs` with their `seen` and `repeated`, samples `compared`, and the `problems`."""
        return {
            "epochs": [dict(epoch) for epoch in self._epochs],
            "compared": self._compared,
            "problems": list(self._problems),
        }

    def get_state(self) -> dict[str, Any]:
        seen = base64.b64encode(zlib.compress(np.packbits(self._seen).tobytes(), 1)).decode()
        return {**self.summary(), "seen": seen}

    def set_state(self, state: dict[str, Any]) -> None:
        bits = np.frombuffer(zlib.decompress(base64.b64decode(state["seen"])), np.uint8)
        self._seen = np.unpackbits(bits, count=len(self._seen)).astype(bool)
        self._epochs = [dict(epoch) for epoch in state["epochs"]]
        self._compared, self._problems = state["compared"], list(state["problems"])

    def _note(self, problem: str) -> None:
        if len(self._problems) < 10:
            self._problems.append(problem)

    def _expected_pixels(self, stored: bytes | np.ndarray, crop: list[int] | None) -> np.ndarray:
        image: Image.Image
        if isinstance(stored, bytes):
            image = Image.open(io.BytesIO(stored))
            image = image.convert("L" if self._manifest.channels == 1 else "RGB")
        else:
            image = Image.fromarray(stored[..., 0] if stored.shape[-1] == 1 else stored)
        side = self._preprocess.crop
        if side and crop:
            top, left, height, width, flipped = crop
            image = image.crop((left, top, left + width, top + height))
            image = image.resize((side, side), Image.Resampling.BILINEAR)
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if flipped else image
        elif side:
            shorter = min(image.size)
            x, y = ((n - shorter) // 2 if n > THIN * shorter else 0 for n in image.size)
            right, bottom = image.width - x, image.height - y
            scale = self._preprocess.shorter_side / shorter
            width, height = (math.floor(n * scale + 0.5) for n in (right - x, bottom - y))
            left, top = (width - side + 1) // 2, (height - side + 1) // 2
            image = image.resize((width, height), Image.Resampling.BILINEAR, (x, y, right, bottom))
            image = image.crop((left, top, left + side, top + side))
        return np.atleast_3d(np.asarray(image, np.float32))
