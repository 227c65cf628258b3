"""What the indexed reader promises beyond the contract."""

import io
import itertools
import json
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import packed
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from PIL import Image

import dalisuite
from dalisuite.errors import InputError
from dalisuite.formats.records import read_manifest
from dalisuite.loading import Preprocess, evaluation_iterator, permutation, training_iterator
from dalisuite.loading.mapped import MappedRecords
from dalisuite.loading.sharding import to_host

KINDS = {
    "raw": (lambda folder: packed.numbered(folder, 53), Preprocess()),
    "png": (lambda folder: packed.numbered(folder, 53, "png"), Preprocess(dtype="uint8")),
    "grey-crops": (lambda folder: packed.numbered(folder, 29, side=70), Preprocess(crop=16)),
    "photos": (lambda folder: packed.photos(folder, 29), Preprocess(crop=16)),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("packs")
    for kind, (write, _) in KINDS.items():
        write(root / kind)
    return root


def indexed(root, kind, batch_size=12, devices=1, make=training_iterator, **arguments):
    mesh = Mesh(np.array(jax.devices()[:devices]), ("data",))
    how = {"preprocess": KINDS[kind][1], "sharding": NamedSharding(mesh, PartitionSpec("data"))}
    return make(root / kind, batch_size, reader="indexed", **{**how, **arguments})


def take(iterator, steps):
    """Each field of the next global batches, row after row."""
    batches = list(itertools.islice(iterator, steps))
    names = ["images", "labels", "ids", "mask"] + ["crops"] * (batches[0].crops is not None)
    return {name: np.concatenate([to_host(getattr(b, name)) for b in batches]) for name in names}


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=2)
@given(seed=st.integers(0, 2**40), rows=st.integers(1, 3), stretch=st.integers(1, 4))
def test_a_run_that_moves_among_1_to_4_devices_gets_the_same_batches(
    root, kind, seed, rows, stretch
):
    unbroken = indexed(root, kind, 12 * rows, seed=seed)
    state = unbroken.get_state()
    for devices in (2, 3, 4, 1):
        moved = indexed(root, kind, 12 * rows, devices, seed=seed)
        moved.set_state(state)
        np.testing.assert_equal(take(moved, stretch), take(unbroken, stretch))
        state = json.loads(json.dumps(moved.get_state()))
        assert state == unbroken.get_state() and len(json.dumps(state)) < 150


def test_evaluation_and_pmap_get_the_same_batches_too(root):
    alone = take(indexed(root, "raw", make=evaluation_iterator), 5)
    assert alone["ids"].tolist() == [*range(53), *range(7)]
    for count in (2, 3, 4):
        stacked = {"sharding": None, "devices": jax.devices()[:count]}
        iterator = evaluation_iterator(root / "raw", 12, reader="indexed", **stacked)
        for name, found in take(iterator, 5).items():
            np.testing.assert_array_equal(found.reshape(alone[name].shape), alone[name])


def test_two_processes_get_the_batches_of_one(root, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    paths = [str(Path(__file__).parent), str(Path(dalisuite.__file__).parents[1])]
    program = f"import sys; sys.path[:0] = {paths}; import {__name__} as t; t.join(*sys.argv[1:])"
    command = [sys.executable, "-B", "-c", program, address, str(root), str(tmp_path)]
    processes = [subprocess.Popen([*command, str(rank)]) for rank in range(2)]
    try:
        assert [process.wait(180) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    for kind in KINDS:
        alone = indexed(root, kind)
        halves = [np.load(tmp_path / f"{kind}-{rank}.npz") for rank in range(2)]
        for step in range(7):
            batch = next(alone)
            for name in ("images", "labels", "ids", "mask"):
                joined = np.concatenate([half[name][step] for half in halves])
                np.testing.assert_array_equal(joined, getattr(batch, name))
        for half in halves:
            assert json.loads(str(half["state"])) == alone.get_state()


def join(address, root, out, rank):
    """One of two processes, which saves the rows that it read."""
    if jax.__version_info__ < (0, 5):
        jax.config.update("jax_cpu_enable_gloo_collectives", True)
    jax.distributed.initialize(address, 2, int(rank))
    devices = [jax.local_devices(process)[0] for process in range(2)]
    sharding = NamedSharding(Mesh(np.array(devices), ("data",)), PartitionSpec("data"))
    for kind in KINDS:
        iterator = indexed(Path(root), kind, sharding=sharding)
        batches = list(itertools.islice(iterator, 7))
        rows = {
            name: [getattr(batch, name).addressable_data(0) for batch in batches]
            for name in ("images", "labels", "ids", "mask")
        }
        np.savez(f"{out}/{kind}-{rank}.npz", state=json.dumps(iterator.get_state()), **rows)


def test_a_far_step_restores_at_once(root):
    iterator = indexed(root, "raw")
    iterator.set_state({**iterator.get_state(), "step": 5 * 10**9})
    batch = next(iterator)
    assert batch.epoch == 10**9
    np.testing.assert_array_equal(batch.ids, permutation.shuffled(np.arange(12), 53, 0, 10**9))


def test_a_state_of_the_other_reader_is_refused(root):
    caffe2, usual = (
        training_iterator(root / "raw", 12, **how) for how in ({"reader": "caffe2"}, {})
    )
    usual.set_state(indexed(root, "raw").get_state())
    for source, target, name in ((caffe2, usual, "caffe2"), (usual, caffe2, "indexed")):
        with pytest.raises(InputError, match=f'make the iterator with reader="{name}"'):
            target.set_state(source.get_state())
    with pytest.raises(InputError, match="reader is 'index'; use one of"):
        evaluation_iterator(root / "raw", 12, reader="index")


def test_an_augmented_run_moves_with_the_same_samples(root):
    one, two = (indexed(root, "photos", devices=count, augment="shift") for count in (1, 2))
    next(one)
    two.set_state(one.get_state())
    ours, theirs = next(one), next(two)
    np.testing.assert_array_equal(ours.ids, theirs.ids)
    np.testing.assert_array_equal(ours.unaugmented, theirs.unaugmented)


def test_padding_wraps_around_to_the_start_of_the_epoch(root):
    epoch = take(indexed(root, "raw", devices=4), 5)
    assert epoch["mask"].tolist() == [True] * 53 + [False] * 7
    np.testing.assert_array_equal(epoch["ids"][53:], epoch["ids"][:7])


@pytest.mark.parametrize("kind", ["grey-crops", "photos"])
def test_a_crop_follows_from_seed_epoch_and_id(root, kind):
    def crops(batch_size, seed=0, epochs=1):
        iterator = indexed(root, kind, batch_size, seed=seed)
        rows = [take(iterator, len(iterator)) for _ in range(epochs)][-1]
        return rows["crops"][np.unique(rows["ids"], return_index=True)[1]]

    first = crops(29)
    np.testing.assert_array_equal(crops(8), first)
    assert (crops(29, seed=1) != first).any(axis=1).all()
    assert (crops(29, epochs=2) != first).any(axis=1).all()


@pytest.mark.parametrize("min_area", [0.08, 0.5])
def test_crops_stay_inside_and_span_their_ratios_and_areas(root, min_area):
    how = Preprocess(crop=4, min_area=min_area)
    crops = take(indexed(root, "grey-crops", 29, preprocess=how), 60)["crops"]
    top, left, height, width, flip = crops.T
    for start, length in ((top, height), (left, width)):
        assert start.min() == 0 and (start + length).max() == 70
    np.testing.assert_allclose(np.quantile(height / width, [0, 0.5, 1]), [3 / 4, 1, 4 / 3], 0.05)
    np.testing.assert_allclose(np.quantile(height * width / 4900, [0, 1]), [min_area, 1], 0.06)
    assert 0.45 < flip.mean() < 0.55


@given(samples=st.integers(1, 5000), seed=st.integers(0, 2**70), epoch=st.integers(0, 10**6))
@example(samples=1, seed=0, epoch=0)
def test_an_order_is_a_permutation(samples, seed, epoch):
    assert sorted(permutation.shuffled(np.arange(samples), samples, seed, epoch)) == list(
        range(samples)
    )


def test_the_order_and_the_numbers_are_those_that_stored_states_expect():
    assert permutation.shuffled(np.arange(6), 60_000, 7, 2).tolist() == [
        50826,
        36538,
        42343,
        38972,
        31368,
        46312,
    ]
    assert (permutation.uniform(np.array([5]), 3, 7, 2) * 2**32).tolist() == [
        [1968091429, 3748140300, 2828049522]
    ]


@pytest.mark.parametrize("samples", [60_000, 1_281_167])
def test_epochs_and_neighbours_are_uncorrelated(samples):
    ids = np.arange(samples)
    first, second = (permutation.shuffled(ids, samples, 0, epoch) for epoch in (0, 1))
    places = [np.argsort(first), np.argsort(second)]
    assert np.abs(np.corrcoef([*places, ids, np.roll(places[0], 1)]) - np.eye(4)).max() < 0.02


@pytest.mark.parametrize("side, samples", [(1, 40_000), (44, 700), (45, 700), (70, 700)])
def test_records_are_found_in_a_deep_tree_and_on_overflow_pages(tmp_path, side, samples):
    random = np.random.default_rng(side)
    images = random.integers(0, 256, (samples, side, side, 1), np.uint8)
    labels = random.integers(0, 2 ** random.integers(1, 31, samples)).tolist()
    packed.write(tmp_path, images, labels, 1, [side, side, 1], "raw")
    records = MappedRecords(tmp_path, read_manifest(tmp_path))
    for ids in (random.integers(0, samples, 50), random.permutation(samples)):
        records.read_ahead(ids)
        np.testing.assert_equal(
            list(map(np.array, records.read(ids))), [images[ids], np.array(labels)[ids]]
        )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("first_page", [0, 2])
def test_a_damaged_file_is_refused(tmp_path, kind, first_page):
    stored = KINDS[kind][0](tmp_path / kind) / "data.mdb"
    data = stored.read_bytes()
    stored.write_bytes(data[: first_page * 4096].ljust(len(data), b"\x07"))
    with pytest.raises(InputError, match="is damaged"):
        next(indexed(tmp_path, kind))


@pytest.mark.parametrize("kind", KINDS)
def test_both_readers_evaluate_on_the_same_pixels(root, kind):
    stock = evaluation_iterator(root / kind, 12, preprocess=KINDS[kind][1], reader="caffe2")
    np.testing.assert_equal(take(indexed(root, kind, make=evaluation_iterator), 2), take(stock, 2))


def test_image_files_are_found_whole_with_their_labels_and_sides(tmp_path):
    photos = [packed.photo(sample) for sample in range(6)]
    files = [packed.encoded(photo, "jpeg") for photo in photos]
    Image.fromarray(photos[0]).save(progressive := io.BytesIO(), "jpeg", progressive=True)
    files[:2] = progressive.getvalue(), packed.encoded(photos[1], "png")
    thumbnail = b"\xff\xe1\xff\xff" + files[5].ljust(0xFFFD)[:0xFFFD]
    for index, extra in enumerate([thumbnail, b"\xff\xff", b"stray\xff\x00"], 2):
        files[index] = files[index][:20] + extra + files[index][20:]
    labels, ids = [0, 127, 128, 16383, 16384, 3], np.arange(6)
    packed.write(tmp_path, files, labels, 16385, [None, None, 3], "jpeg")
    records = MappedRecords(tmp_path, read_manifest(tmp_path))
    images, found = records.read(ids)
    assert (list(map(bytes, images)), found.tolist()) == (files, labels)
    assert records.sides(ids).tolist() == [list(photo.shape[:2]) for photo in photos]


def test_nothing_is_written_beside_the_data(root):
    take(indexed(root, "raw"), 6)
    assert sorted(path.name for path in (root / "raw").iterdir()) == ["data.mdb", "manifest.json"]


@pytest.mark.parametrize("kind", ["raw", "photos"])
def test_an_interrupted_draw_loses_nothing(root, kind, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    expected, iterator, batches = take(indexed(root, kind), 40), indexed(root, kind), []
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(MappedRecords, "read", interrupt)
        for batch in itertools.islice(iterator, 39):
            batches.append(batch)
    np.testing.assert_equal(take(itertools.chain(batches, iterator), 40), expected)


@pytest.mark.parametrize("kind", ["raw", "photos"])
def test_batches_come_under_a_mesh_that_the_caller_has_set(root, kind):
    mesh, expected = Mesh(np.array(jax.devices()), ("data",)), take(indexed(root, kind), 12)
    with getattr(jax, "set_mesh", lambda mesh: mesh)(mesh):
        np.testing.assert_equal(take(indexed(root, kind, devices=4), 12), expected)
