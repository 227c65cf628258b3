import itertools
import json
import math
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import packed
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from dalisuite.errors import InputError
from dalisuite.loading import Audit, Preprocess, evaluation_iterator, training_iterator

BYTES = Preprocess(dtype="uint8")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("données with space")

    def of(samples):
        folder = root / str(samples)
        return folder if folder.exists() else packed.numbered(folder, samples)

    return of


def layout(kind, shards):
    devices = jax.devices()[-shards:]  # not from 0, so that no device id can pass for a shard
    if kind == "devices":
        return {"devices": devices}
    return {"sharding": NamedSharding(Mesh(np.array(devices), ("data",)), PartitionSpec("data"))}


def real_ids(batches):
    return [int(i) for batch in batches for i in np.asarray(batch.ids)[np.asarray(batch.mask)]]


def take(iterator, steps):
    return list(itertools.islice(iterator, steps))


def assert_true_to_ids(batches, one_hot):
    for batch in batches:
        ids = np.asarray(batch.ids).ravel()
        expected = np.stack([packed.pixels_of(sample) for sample in ids])
        np.testing.assert_array_equal(np.asarray(batch.images).reshape(expected.shape), expected)
        labels = np.eye(7)[ids % 7] if one_hot else ids % 7
        assert batch.labels.shape == batch.ids.shape + labels.shape[1:]
        np.testing.assert_array_equal(np.asarray(batch.labels).reshape(labels.shape), labels)


def any_shape(test):
    for samples, rows, shards in [(1, 1, 1), (1, 4, 1), (10, 4, 1), (26, 3, 4), (1003, 32, 3)]:
        for kind in ("devices", "sharding"):
            test = example(samples=samples, rows=rows, shards=shards, kind=kind)(test)
    test = example(samples=17, rows=4, shards=4, kind="devices")(test)  # shards of padding alone
    shapes = given(
        samples=st.integers(4, 60),
        rows=st.integers(1, 20),
        shards=st.integers(1, 4),
        kind=st.sampled_from(["devices", "sharding"]),
    )
    return settings(max_examples=20)(shapes(test))


@any_shape
def test_training_delivers_each_sample_once_per_epoch(reader, data, samples, rows, shards, kind):
    iterator = training_iterator(
        data(samples), rows * shards, reader=reader, preprocess=BYTES, **layout(kind, shards)
    )
    assert len(iterator) == math.ceil(samples / (rows * shards))
    epochs = [take(iterator, len(iterator)) for _ in range(4)]
    for number, batches in enumerate(epochs):
        assert sorted(real_ids(batches)) == list(range(samples))
        assert {batch.epoch for batch in batches} == {number}
        assert_true_to_ids(batches, one_hot=True)  # long after they were drawn
    assert epochs[0][0].ids.shape == ((shards, rows) if kind == "devices" else (shards * rows,))
    assert epochs[0][0].images.devices() == set(jax.devices()[-shards:])
    if samples // shards >= 8:
        assert len({tuple(real_ids(batches)) for batches in epochs}) == 4


@any_shape
def test_evaluation_makes_the_same_single_pass_after_any_reset(
    reader, data, samples, rows, shards, kind
):
    iterator = evaluation_iterator(
        data(samples), rows * shards, reader=reader, preprocess=BYTES, **layout(kind, shards)
    )
    first = list(iterator)
    assert len(first) == len(iterator)
    assert sorted(real_ids(first)) == list(range(samples))
    assert list(iterator) == []
    for left_after in (len(iterator), len(iterator) // 2, 0):
        iterator.reset()
        take(iterator, left_after)
        iterator.reset()
        assert real_ids(iterator) == real_ids(first)
    assert_true_to_ids(first, one_hot=False)


@any_shape
def test_a_state_continues_exactly(reader, data, samples, rows, shards, kind):
    def make():
        return training_iterator(
            data(samples), rows * shards, reader=reader, seed=3, **layout(kind, shards)
        )

    unbroken = make()
    steps = len(unbroken)
    expected = take(unbroken, 4 * steps + 2)
    iterator, position = make(), 0
    for stretch in (0, steps // 2, steps - steps // 2, 1, 2 * steps, steps):
        state = json.loads(json.dumps(iterator.get_state()))
        iterator = make()
        iterator.set_state(state)
        batches, wanted = take(iterator, stretch), expected[position : position + stretch]
        assert real_ids(batches) == real_ids(wanted)
        assert [batch.epoch for batch in batches] == [batch.epoch for batch in wanted]
        position += stretch


def test_a_state_of_another_iterator_is_refused(reader, data):
    state = training_iterator(data(26), 4, reader=reader, seed=1).get_state()
    for other in (
        training_iterator(data(26), 4, reader=reader, seed=2),
        training_iterator(data(10), 4, reader=reader, seed=1),
    ):
        with pytest.raises(InputError, match="other data or arguments"):
            other.set_state(state)


def test_the_seed_decides_the_order_and_shards_have_their_own(reader, data):
    def order(seed):
        return np.asarray(
            next(
                training_iterator(data(60), 60, reader=reader, seed=seed, **layout("devices", 2))
            ).ids
        )

    np.testing.assert_array_equal(order(1), order(1))
    assert not np.array_equal(order(1), order(2))
    assert not np.array_equal(order(1)[0], order(1)[1] - 30)


def test_the_shuffle_window_is_the_whole_shard_up_to_the_cap(data):
    def correlation(**arguments):
        iterator = training_iterator(data(6000), 500, reader="caffe2", **arguments)
        epochs = [real_ids(take(iterator, len(iterator))) for _ in range(2)]
        assert sorted(epochs[1]) == list(range(6000))
        return np.corrcoef([np.argsort(epoch) for epoch in epochs])[0, 1]

    assert abs(correlation()) < 0.06
    assert correlation(shuffle_bytes=4000) > 0.9


@pytest.mark.parametrize("make", [training_iterator, evaluation_iterator])
def test_threads_lose_and_repeat_nothing(reader, data, make):
    iterator = make(data(1003), 8, reader=reader, preprocess=BYTES)
    with ThreadPoolExecutor(6) as pool:
        batches = list(pool.map(lambda _: next(iterator), range(len(iterator))))
    assert sorted(real_ids(batches)) == list(range(1003))
    assert_true_to_ids(batches, one_hot=iterator.is_training)


def test_devices_that_hold_replicas_get_the_same_shard(reader, data):
    mesh = Mesh(np.array(jax.devices()).reshape(2, 2), ("model", "data"))
    iterator = training_iterator(
        data(26), 6, reader=reader, sharding=NamedSharding(mesh, PartitionSpec("data"))
    )
    batches = take(iterator, len(iterator))
    assert sorted(real_ids(batches)) == list(range(26))
    held = {part.device: part.data.tolist() for part in batches[0].ids.addressable_shards}
    assert held[mesh.devices[0, 0]] == held[mesh.devices[1, 0]] != held[mesh.devices[0, 1]]


def test_a_batch_passes_through_jit_whole_and_may_be_donated(reader, data):
    step = jax.jit(lambda batch: (~batch.mask, batch.ids + 1), donate_argnums=0)
    iterator = evaluation_iterator(data(26), 4, reader=reader)
    assert sum(int((~step(batch)[0]).sum()) for batch in iterator) == 26


@pytest.mark.parametrize(
    "samples, batch_size, shards, message",
    [
        (10, 5, 2, "does not divide"),
        (10, 0, 1, "does not divide"),
        (0, 4, 1, "no samples"),
        (3, 4, 4, "too few for 4 shards"),
    ],
)
def test_impossible_requests_are_refused_up_front(
    reader, data, samples, batch_size, shards, message
):
    with pytest.raises(InputError, match=message):
        training_iterator(data(samples), batch_size, reader=reader, **layout("sharding", shards))


def test_a_cut_file_never_reaches_dali(reader, tmp_path):
    stored = packed.numbered(tmp_path, 500) / "data.mdb"
    stored.write_bytes(stored.read_bytes()[:-4096])
    with pytest.raises(InputError, match="cut off"):
        evaluation_iterator(tmp_path, 4, reader=reader)


def test_the_audit_counts_distinct_and_repeated_ids_across_a_resume(data):
    iterator = evaluation_iterator(data(10), 4)
    before, after = Audit(iterator), Audit(iterator)
    before.count(0, np.array([1, 2, 2, 3]), np.array([True, True, True, False]))
    after.set_state(json.loads(json.dumps(before.get_state())))
    after.count(0, np.array([1, 3]), np.array([True, True]))
    after.count(1, np.array([1]), np.array([True]))
    assert after.summary()["epochs"] == [
        {"epoch": 0, "seen": 3, "repeated": 2},
        {"epoch": 1, "seen": 1, "repeated": 0},
    ]
