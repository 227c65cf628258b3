"""DALI iterators for JAX that deliver every sample exactly once. See docs/iterators.md."""

from dalisuite.loading.audit import Audit
from dalisuite.loading.iterators import (
    Batch,
    BatchIterator,
    evaluation_iterator,
    training_iterator,
)
from dalisuite.loading.preprocess import Preprocess
from dalisuite.loading.views import as_tf_dataset, as_torch_dataset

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
