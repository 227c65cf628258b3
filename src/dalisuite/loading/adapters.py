"""An iterator as a PyTorch or TensorFlow data set. Each pass over one is an epoch."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dalisuite.errors import InputError
from dalisuite.loading.iterators import BatchIterator

_FIELDS = ("images", "labels", "ids", "mask")


def as_torch_dataset(iterator: BatchIterator) -> Any:
    """An `IterableDataset` of whole batches, for PyTorch.

    Each pass is one epoch of dicts with the tensors `images`, `labels`, `ids` and `mask`, in host
    memory. See :doc:`the guide </docs/iterators>`.

    Args:
        iterator: A training or an evaluation iterator. It has its own threads, so give the
            `DataLoader` no workers.

    Example:
        >>> dataset = as_torch_dataset(training_iterator("results/data/mnist/train", 256))
        >>> loader = torch.utils.data.DataLoader(dataset, batch_size=None)
    """
    import torch

    class Batches(torch.utils.data.IterableDataset):
        def __len__(self) -> int:
            return len(iterator)

        def __iter__(self) -> Iterator[dict[str, Any]]:
            if torch.utils.data.get_worker_info() is not None:
                raise InputError("DALI has its own threads; give the DataLoader num_workers=0")
            for batch in _epoch(iterator):
                yield {name: torch.from_numpy(array) for name, array in batch.items()}

    return Batches()


def as_tf_dataset(iterator: BatchIterator) -> Any:
    """A `tf.data.Dataset` of whole batches, for TensorFlow.

    Each pass is one epoch of dicts with the tensors `images`, `labels`, `ids` and `mask`, in host
    memory. See :doc:`the guide </docs/iterators>`.

    Args:
        iterator: A training or an evaluation iterator. One batch is drawn to learn the shapes,
            and is put back.

    Example:
        >>> dataset = as_tf_dataset(training_iterator("results/data/mnist/train", 256))
        >>> pairs = dataset.map(lambda batch: (batch["images"], batch["labels"], batch["mask"]))
    """
    import tensorflow as tf

    state = iterator.get_state()
    signature = {
        name: tf.TensorSpec(a.shape, a.dtype) for name, a in next(_epoch(iterator)).items()
    }
    iterator.set_state(state)
    return tf.data.Dataset.from_generator(lambda: _epoch(iterator), output_signature=signature)


def _epoch(iterator: BatchIterator) -> Iterator[dict[str, np.ndarray]]:
    """Copies, since PyTorch writes to tensors and the iterator shares its masks."""
    for batch in iterator.epoch():
        yield {name: np.array(getattr(batch, name)) for name in _FIELDS}
