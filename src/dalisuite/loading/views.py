"""An iterator as a PyTorch or TensorFlow data set. Each pass over one is an epoch."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dalisuite.errors import InputError
from dalisuite.loading.iterators import BatchIterator

_FIELDS = ("images", "labels", "ids", "mask")


def as_torch_dataset(iterator: BatchIterator) -> Any:
    """An `IterableDataset` of whole batches, for `DataLoader(dataset, batch_size=None)`."""
    import torch

    class Batches(torch.utils.data.IterableDataset):
        def __len__(self) -> int:
            return len(iterator)

        def __iter__(self) -> Iterator[dict[str, Any]]:
            if torch.utils.data.get_worker_info() is not None:
                raise InputError("DALI has its own threads; give the DataLoader num_workers=0")
            for batch in iterator.epoch():
                # A copy, since PyTorch writes to tensors and the iterator shares its masks.
                yield {name: torch.from_numpy(np.array(getattr(batch, name))) for name in _FIELDS}

    return Batches()


def as_tf_dataset(iterator: BatchIterator) -> Any:
    """A `tf.data.Dataset` of whole batches. Its shapes come from one batch, which is put back."""
    import tensorflow as tf

    def arrays() -> Iterator[dict[str, np.ndarray]]:
        for batch in iterator.epoch():
            yield {name: np.asarray(getattr(batch, name)) for name in _FIELDS}

    state = iterator.get_state()
    signature = {name: tf.TensorSpec(a.shape, a.dtype) for name, a in next(arrays()).items()}
    iterator.set_state(state)
    return tf.data.Dataset.from_generator(arrays, output_signature=signature)
