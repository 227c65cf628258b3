"""DALI iterators for JAX that deliver every sample exactly once.

This page describes each name. Start with :doc:`the guide </docs/iterators>`.
"""

from dalisuite.loading.adapters import as_tf_dataset, as_torch_dataset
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
    "as_tf_dataset",
    "as_torch_dataset",
    "evaluation_iterator",
    "training_iterator",
]
