"""Hold two runs of one seed against each other, sample by sample."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dalisuite.results.noise import accuracy_margin, paired_margin

Scored = tuple[Path, float]
"""A run's folder and its test accuracy."""


def margin_of(old: Sequence[Scored], new: Sequence[Scored], samples: int) -> tuple[float, bool]:
    """For the same seeds and test data: the noise, and whether it was found sample by sample."""
    before, after = ([accuracy for _, accuracy in side] for side in (old, new))
    disagreements = []
    for a, b in zip(old, new, strict=True):
        first, second = _right(*a), _right(*b)
        if first is None or second is None or len(first) != len(second):
            return accuracy_margin(before, after, (samples, samples)), False
        disagreements.append(int((first != second).sum()))
    return paired_margin(before, after, disagreements, samples), True


def _right(folder: Path, accuracy: float) -> np.ndarray | None:
    """By sample. None unless the predictions are there, and are those behind `accuracy`."""
    try:
        with np.load(folder / "predictions.npz") as saved:
            right = (saved["labels"] == saved["predicted"])[np.argsort(saved["ids"])]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None
    return right if abs(right.mean() - accuracy) < 2e-6 else None
