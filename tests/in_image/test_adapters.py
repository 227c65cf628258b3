import numpy as np
import packed
import pytest

from dalisuite.loading import (
    as_tf_dataset,
    as_torch_dataset,
    evaluation_iterator,
    training_iterator,
)


@pytest.fixture(params=[training_iterator, evaluation_iterator])
def iterator(request, tmp_path):
    return request.param(packed.numbered(tmp_path, 26), 8)


def assert_whole_epochs(dataset):
    for _ in range(2):
        batches = [{name: value.numpy() for name, value in batch.items()} for batch in dataset]
        ids = np.concatenate([batch["ids"][batch["mask"]] for batch in batches])
        assert sorted(ids) == list(range(26))
        expected = packed.pixels_of(batches[0]["ids"][0]) / 255
        np.testing.assert_allclose(batches[0]["images"][0], expected, atol=1e-6)


def test_pytorch_gets_whole_epochs(iterator):
    from torch.utils.data import DataLoader, IterableDataset

    dataset = as_torch_dataset(iterator)
    assert isinstance(dataset, IterableDataset) and len(dataset) == 4
    assert_whole_epochs(DataLoader(dataset, batch_size=None))


def test_tensorflow_gets_whole_epochs(iterator):
    dataset = as_tf_dataset(iterator)
    assert dataset.element_spec["images"].shape == (8, 4, 4, 1)
    assert_whole_epochs(dataset.prefetch(2))
