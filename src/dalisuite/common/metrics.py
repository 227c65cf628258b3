"""Scores from labels and predictions, as scikit-learn defines them."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Tally:
    """Counts for each class."""

    held: np.ndarray
    named: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, predicted: np.ndarray, classes: int) -> "Tally":
        parts = (labels, predicted, labels[labels == predicted])
        return cls(*(np.bincount(part, minlength=classes) for part in parts))

    @property
    def recall(self) -> list[float | None]:
        return _shares(self.right, self.held)

    @property
    def precision(self) -> list[float | None]:
        return _shares(self.right, self.named)

    @property
    def f1(self) -> list[float | None]:
        return _shares(2 * self.right, self.held + self.named)

    @property
    def scores(self) -> dict[str, float]:
        return {
            "accuracy": round(float(self.right.sum() / self.held.sum()), 6),
            "balanced_accuracy": _mean(self.recall),
            "macro_f1": _mean(self.f1),
        }


def _shares(parts: np.ndarray, wholes: np.ndarray) -> list[float | None]:
    return [float(p / whole) if whole else None for p, whole in zip(parts, wholes, strict=True)]


def _mean(shares: list[float | None]) -> float:
    return round(float(np.mean([share for share in shares if share is not None])), 6)
