"""DALI iterators for JAX that deliver every sample exactly once. See docs/iterators.md."""

from dalisuite.loading.audit import Audit
from dalisuite.loading.iterators import (
    Batch,
    BatchIterator,
    evaluation_iterator,
    training_iterator,
)
from dalisuite.loading.preprocess import Preprocess

__all__ = [
    "Audit",
    "Batch",
    "BatchIterator",
    "Preprocess",
    "evaluation_iterator",
    "training_iterator",
]
