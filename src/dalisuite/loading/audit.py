"""Prove a data path: count what a model consumed, and compare batches with their records."""

from __future__ import annotations

import base64
import copy
import math
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from dalisuite.formats.records import as_picture, decode_record, open_records, record_key
from dalisuite.loading.preprocess import THIN, as_pixels
from dalisuite.loading.sharding import to_host

if TYPE_CHECKING:
    from dalisuite.loading.iterators import Batch, BatchIterator

_SAMPLES_COMPARED, _PROBLEMS_KEPT = 8, 10
# Mean difference over one image, in grey levels out of 255. JPEG decoders and resampling filters
# round differently; lossless pixels differ by float16's rounding at most.
_EXACT, _RESAMPLED = 0.2, 4.0


class Audit:
    """Checks that a loop got each sample once, with the right pixels and label.

    See :doc:`the guide </docs/iterators>`.

    Args:
        iterator: The iterator that the batches come from. The audit draws nothing from it.

    Example:
        >>> testing = evaluation_iterator("results/data/mnist/test", 256)
        >>> audit = Audit(testing)
        >>> for batch in testing.epoch():
        ...     audit.count(batch.epoch, batch.ids, batch.mask)
        >>> audit.compare(batch)
        >>> audit.summary()["epochs"], audit.summary()["problems"]
        ([{'epoch': 0, 'seen': 10000, 'repeated': 0}], [])
    """

    def __init__(self, iterator: BatchIterator) -> None:
        self._folder, self._manifest = iterator.folder, iterator.manifest
        self._preprocess = iterator.preprocess
        self._seen = np.zeros(iterator.manifest.samples, bool)
        self._epochs: list[dict[str, int]] = []
        self._compared = 0
        self._problems: list[str] = []

    def count(self, epoch: int, ids: Any, mask: Any) -> None:
        """Count the samples that went into one step.

        Args:
            epoch: The step's epoch. Another number than the last starts a new count.
            ids: The batch's `ids`, best as the step itself returned them.
            mask: The batch's `mask`. Rows where it is False do not count.
        """
        if not self._epochs or self._epochs[-1]["epoch"] != epoch:
            self._seen[:] = False
            self._epochs.append({"epoch": epoch, "seen": 0, "repeated": 0})
        real = to_host(ids)[to_host(mask).astype(bool)]
        new = len(set(real[~self._seen[real]].tolist()))
        self._seen[real] = True
        self._epochs[-1]["seen"] += new
        self._epochs[-1]["repeated"] += len(real) - new

    def compare(self, batch: Batch) -> None:
        """Check a few samples from across the batch against the LMDB, read without DALI.

        Args:
            batch: A batch of this iterator. Up to eight of its samples are compared, and a wrong
                label or image joins the `problems` of `summary`.
        """
        mask = to_host(batch.mask)
        real = np.argwhere(mask)
        chosen = tuple(real[:: math.ceil(len(real) / _SAMPLES_COMPARED)].T)
        if batch.unaugmented is None:
            images = as_pixels(
                to_host(batch.images)[chosen], self._preprocess, self._manifest.channels
            )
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
                    self._problems.append(
                        f"sample {sample} came with label {label}, not {stored_label}"
                    )
                if not error <= (_RESAMPLED if lossy else _EXACT):
                    self._problems.append(
                        f"sample {sample} came with pixels {error:.1f} grey levels off"
                    )
        del self._problems[_PROBLEMS_KEPT:]

    def summary(self) -> dict[str, Any]:
        """What has been found so far.

        Returns:
            `epochs`, each with its number of samples `seen` and `repeated`; how many samples were
            `compared`; and the first ten `problems`, as sentences.
        """
        books = {"epochs": self._epochs, "compared": self._compared, "problems": self._problems}
        return copy.deepcopy(books)

    def get_state(self) -> dict[str, Any]:
        """All that has been counted, as a value that JSON can hold."""
        seen = base64.b64encode(zlib.compress(np.packbits(self._seen).tobytes(), 1)).decode()
        return {**self.summary(), "seen": seen}

    def set_state(self, state: dict[str, Any]) -> None:
        """Go on counting from a saved state.

        Args:
            state: What `get_state` returned, for an audit of the same data.
        """
        bits = np.frombuffer(zlib.decompress(base64.b64decode(state["seen"])), np.uint8)
        self._seen = np.unpackbits(bits, count=len(self._seen)).astype(bool)
        self._epochs = copy.deepcopy(state["epochs"])
        self._compared, self._problems = state["compared"], list(state["problems"])

    def _expected_pixels(self, stored: bytes | np.ndarray, crop: list[int] | None) -> np.ndarray:
        image = as_picture(stored).convert("L" if self._manifest.channels == 1 else "RGB")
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
