"""Hold two runs of one seed against each other, sample by sample."""

import zipfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dalisuite.regressions.results import Result, Score


def disagreements(old: Result, new: Result, folders: tuple[Path, Path]) -> list[int]:
    """By seed, how many test samples just one run gets right. Empty unless all runs pair up."""
    same_test = old.facts.get("hashes.data.test") == new.facts.get("hashes.data.test")
    if not same_test or [s.seed for s in old.scores] != [s.seed for s in new.scores]:
        return []
    counts = []
    for a, b in zip(old.scores, new.scores, strict=True):
        first, second = _right(folders[0], old.experiment, a), _right(folders[1], new.experiment, b)
        if first is None or second is None or len(first) != len(second):
            return []
        counts.append(int((first != second).sum()))
    return counts


def _right(results: Path, experiment: str, score: Score) -> NDArray[np.bool_] | None:
    """By sample. None unless the predictions are there, and are those behind the score."""
    try:
        with np.load(results / f"runs/{experiment}/seed-{score.seed}/predictions.npz") as saved:
            right = (saved["labels"] == saved["predicted"])[np.argsort(saved["ids"])]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None
    accuracy = score.test_accuracy
    return right if accuracy is not None and abs(right.mean() - accuracy) < 2e-6 else None
