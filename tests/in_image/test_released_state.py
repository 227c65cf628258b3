import inspect
import json
import sys
import tarfile
from pathlib import Path

import numpy as np

from dalisuite import loading
from dalisuite.loading import Preprocess, training_iterator
from dalisuite.loading.augmentations import AUGMENTATIONS

NAMES = "Audit Batch BatchIterator Preprocess as_tf_dataset as_torch_dataset"
ARGUMENTS = "folder batch_size preprocess devices sharding threads reader"


def stored_by(version, folder):
    with tarfile.open(Path(__file__).parents[1] / f"released/version-{version}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    image = "paxml" if sys.version_info < (3, 11) else "flax"  # each DALI opens only its own
    return json.loads((folder / f"iterator-{image}.json").read_text())


def test_the_released_names_and_arguments_stay():
    assert all(callable(getattr(loading, name)) for name in NAMES.split())
    more = {training_iterator: "seed shuffle_bytes augment", loading.evaluation_iterator: ""}
    for function, own in more.items():
        now = list(inspect.signature(function).parameters)
        assert now[:2] == ARGUMENTS.split()[:2] and {*ARGUMENTS.split(), *own.split()} <= set(now)


def test_a_stored_state_of_the_indexed_reader_restores(tmp_path):
    stored = stored_by(2, tmp_path)
    how = {"preprocess": Preprocess(dtype="uint8"), "augment": AUGMENTATIONS["shift"]}
    iterator = training_iterator(
        tmp_path / "results/data/drawn/train", 8, seed=3, reader="indexed", **how
    )
    iterator.set_state(stored["state"])
    for ids, sums in zip(stored["ids"], stored["sums"], strict=True):
        batch = next(iterator)
        assert np.asarray(batch.ids).tolist() == ids
        assert np.asarray(batch.images).sum((1, 2, 3)).tolist() == sums


def test_a_stored_state_of_the_caffe2_reader_restores(tmp_path):
    stored = stored_by(1, tmp_path)
    folder = tmp_path / "results/data/drawn/train"
    iterator = training_iterator(folder, 8, seed=3, preprocess=Preprocess(crop=4), reader="caffe2")
    iterator.set_state(stored["state"])
    for ids, crops in zip(stored["ids"], stored["crops"], strict=True):
        batch = next(iterator)
        assert (np.asarray(batch.ids).tolist(), np.asarray(batch.crops).tolist()) == (ids, crops)
