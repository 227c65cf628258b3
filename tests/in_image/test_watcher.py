"""The stand-in and the watcher, against a count made from ids in the pixels."""

import io
import shutil
import struct
import tarfile
import tracemalloc

import jax
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from nvidia import dali
from nvidia.dali import fn, tfrecord, types
from nvidia.dali.plugin.base_iterator import LastBatchPolicy
from nvidia.dali.plugin.jax import data_iterator
from nvidia.dali.plugin.jax import iterator as plugin
from packed import encoded, write

from dalisuite.jobs import notes
from dalisuite.programs import watcher


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    (folder / notes.FOLDER).mkdir()
    watcher.watch_iterators(plugin, folder)
    return folder


def noted(run, kind):
    found = notes.of_kind(run, kind)
    for file in run.glob(f"{notes.FOLDER}/{kind}-*"):
        file.unlink()
    return found


def field(number, data):
    return bytes([number << 3 | 2, len(data)]) + data


def source(kind, folder, count):
    """A function that makes the reader of `count` PNGs, each of which shows its own number."""
    pngs = [encoded(np.full((2, 2), n, np.uint8), "png") for n in range(count)]
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "class").mkdir(parents=True)
    if kind == "caffe2":
        write(folder, pngs, [0] * count, 1, [2, 2, 1], "png")
        return lambda **how: fn.readers.caffe2(path=str(folder), **how)[0]
    if kind == "file":
        for number, png in enumerate(pngs):
            (folder / f"class/{number}.png").write_bytes(png)
        return lambda **how: fn.readers.file(file_root=str(folder), **how)[0]
    if kind == "webdataset":
        with tarfile.open(folder / "a.tar", "w", format=tarfile.GNU_FORMAT) as tar:
            for number, png in enumerate(pngs):
                (member := tarfile.TarInfo(f"{number}.png")).size = len(png)
                tar.addfile(member, io.BytesIO(png))
        return lambda **how: fn.readers.webdataset(paths=str(folder / "a.tar"), ext="png", **how)
    examples = [
        field(1, field(1, field(1, b"x") + field(2, field(1, field(1, png))))) for png in pngs
    ]
    records = [struct.pack("<Q4x", len(example)) + example + bytes(4) for example in examples]
    starts = np.cumsum([0, *map(len, records)])
    (folder / "a").write_bytes(b"".join(records))
    (folder / "i").write_text("".join(f"{starts[n]} {len(r)}\n" for n, r in enumerate(records)))
    files = {"path": str(folder / "a"), "index_path": str(folder / "i")}
    features = {"x": tfrecord.FixedLenFeature((), tfrecord.string, "")}
    return lambda **how: fn.readers.tfrecord(features=features, **files, **how)["x"]


def iterator_of(read, batch, shards=1, policy="FILL", reader=(), **options):
    options = {"reader_name": "r", "devices": jax.devices()[:shards], **options}

    @data_iterator(output_map=["x"], last_batch_policy=LastBatchPolicy[policy], **options)
    def images(shard_id, num_shards):
        files = read(name="r", **{"shard_id": shard_id, "num_shards": num_shards, **dict(reader)})
        return fn.decoders.image(files, device="mixed", output_type=types.GRAY).gpu()

    return images(batch_size=batch * len(jax.devices()), num_threads=1, seed=1)


@settings(max_examples=60)
@given(
    kind=st.sampled_from(["caffe2", "file", "webdataset", "tfrecord"]),
    count=st.integers(4, 60),
    batch=st.integers(1, 9),
    shards=st.integers(1, 4),
    policy=st.sampled_from(["FILL", "DROP"]),
    reader=st.fixed_dictionaries(
        dict.fromkeys(["random_shuffle", "pad_last_batch", "stick_to_shard"], st.booleans())
    ),
    auto_reset=st.booleans(),
    prefetches=st.booleans(),
)
def test_each_pass_is_counted_as_its_pixels_are(
    run, kind, count, batch, shards, policy, reader, auto_reset, prefetches
):
    assume(batch <= count // shards)
    read, reader = source(kind, run / "data", count), {**reader, "initial_fill": 16}
    options = {"auto_reset": auto_reset, "prepare_first_batch": prefetches}
    iterator, expected = iterator_of(read, batch, shards, policy, reader, **options), []
    noted(run, "pass")
    for _ in range(3):
        if ids := [n for each in iterator for n in np.asarray(each["x"])[..., 0, 0, 0].flat]:
            expected.append((True, count, len(set(ids)), len(ids) - len(set(ids)), 0))
    keys = ("is_whole", "expected", "seen", "repeated", "shared")
    assert [tuple(map(each.get, keys)) for each in noted(run, "pass")] == expected
    assert not noted(run, "unseen")


def test_a_prefetched_batch_and_a_pass_cut_short_are_no_whole_pass(run):
    read = source("caffe2", run / "data", 20)
    noted(run, "pass")
    iterator_of(read, 20)
    next(iterator_of(read, 4))
    list(iterator_of(read, 4, reader_name=None, size=8))
    assert [(each["is_whole"], each["seen"]) for each in noted(run, "pass")] == [
        (False, 4),
        (False, 8),
    ]


def test_samples_without_a_name_of_their_own_are_not_guessed_at(run):
    source("file", run / "data", 2)
    twice = [str(run / f"data/class/{n}.png") for n in (0, 0, 1)]
    noted(run, "pass")
    list(iterator_of(lambda **how: fn.readers.file(files=twice, **how)[0], 3))
    assert len(noted(run, "unseen")) == 1 and not noted(run, "pass")


def test_memory_grows_by_under_32_bytes_a_sample(run):
    count = 20_000
    write(run / "many", [np.zeros((1, 1, 1), np.uint8)] * count, [0] * count, 1, [1, 1, 1], "raw")

    @data_iterator(output_map=["x"], reader_name="r")
    def pixels():
        return fn.readers.caffe2(path=str(run / "many"), name="r")[0]

    iterator = pixels(batch_size=200, num_threads=1)
    next(iterator)
    tracemalloc.start()
    for _ in range(len(iterator) - 1):
        next(iterator)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{peak / count:.1f} bytes a sample")
    assert noted(run, "pass")[-1]["seen"] == count and peak < 32 * count


def test_each_shard_lies_on_its_own_device(run):
    read, mesh = source("caffe2", run / "data", 8), jax.sharding.Mesh(np.array(jax.devices()), "d")
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("d"))
    for layout in ({"devices": None, "sharding": sharding}, {}):
        shards = next(iterator_of(read, 2, 4, **layout))["x"].addressable_shards
        found = {shard.device: np.asarray(shard.data).flat[0] for shard in shards}
        assert found == dict(zip(jax.devices(), [0, 2, 4, 6], strict=True))


def test_sources_and_functions_of_python_run_on_the_cpu_too():
    with dali.Pipeline(2, 1, 0) as pipeline:
        given = fn.external_source(lambda: [np.ones(2, np.float32)] * 2, device="gpu")
        doubled = fn.python_function(given, function=lambda x: 2 * x, device="gpu")
        pipeline.set_outputs(doubled + types.Constant(np.float32([1, 2]), device="gpu"))
    assert pipeline.run()[0].as_cpu().as_array().tolist() == [[3, 4]] * 2


def test_an_operator_with_no_cpu_form_is_refused_by_name():
    with dali.Pipeline(2, 1, 0), pytest.raises(RuntimeError, match="optical_flow has no CPU form"):
        fn.optical_flow(fn.random.uniform(shape=[2, 4, 4, 3]).gpu(), device="gpu")
