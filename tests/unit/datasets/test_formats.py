"""Every format gives back its samples, and names what is wrong with a damaged file."""

import gzip
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from tensorboard.summary.writer.record_writer import masked_crc32c
from unit.datasets import making
from unit.datasets.making import FORMATS, contents, encoded, examples, expected, pack, put, scratch

from dalisuite.datasets.origins import read_origins
from dalisuite.errors import InputError
from dalisuite.formats.records import BYTE, INT32, encode_record, open_records, tensor_protos

SAMPLES = st.builds(
    examples,
    count=st.integers(2, 9),
    classes=st.integers(2, 4),
    shape=st.tuples(st.integers(1, 7), st.integers(1, 7), st.sampled_from([1, 3])),
    seed=st.integers(0, 99),
)
FILES = ["list", "csv", "idx", "idx.gz", "tfrecord", "tfrecord.gz", "parquet", "lmdb"]
FILES += ["tfrecord.zlib", "zip", "tar", "tar.gz", "tar.xz", "webdataset", "npy", "npz", "jsonl"]
CHECKSUMMED = ("idx.gz", "tfrecord", "tfrecord.gz", "tfrecord.zlib", "tar.gz", "tar.xz")


def write_file(format, folder):
    source = FORMATS[format](folder, examples(6))
    return source / "data.mdb" if source.is_dir() else source


@pytest.mark.parametrize("encoding", [None, "png", "jpeg"])
def test_the_same_samples_give_the_same_bytes_in_every_format(encoding):
    sums = {
        name: pack(write(name, examples()), encoding=encoding).sha256
        for name, write in FORMATS.items()
    }
    assert sums == dict.fromkeys(FORMATS, sums["folders"])


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=5)
@given(SAMPLES)
def test_round_trip(format, samples):
    with scratch() as folder:
        pack(FORMATS[format](folder / "source", samples), folder / "out")
        assert contents(folder / "out") == expected(samples)


@pytest.mark.parametrize("format", FILES)
@settings(max_examples=25)
@given(st.data())
def test_changed_bytes_give_a_pack_or_a_message(format, data):
    with scratch() as folder:
        file = write_file(format, folder / "source")
        damaged = bytearray(file.read_bytes())
        # Most of an LMDB is empty, so aim at the starts and ends of its pages.
        places = [
            at for at in range(len(damaged)) if format != "lmdb" or not 160 < at % 4096 < 3200
        ]
        for _ in range(data.draw(st.integers(1, 3))):
            damaged[data.draw(st.sampled_from(places))] = data.draw(st.integers(0, 255))
        file.write_bytes(damaged)
        try:
            pack(file, folder / "out")
        except InputError as error:
            assert file.name in str(error)
            assert not (folder / "out").exists()
        else:
            if format in CHECKSUMMED:
                assert contents(folder / "out") == expected(examples(6))


@pytest.mark.parametrize("format", FILES[2:-1])
@settings(max_examples=15)
@given(st.data())
def test_a_cut_file_is_called_cut(format, data):
    with scratch() as folder:
        file = write_file(format, folder / "source")
        whole = file.read_bytes()
        end = data.draw(st.integers(12, len(whole) - 1))
        if format in ("tar", "webdataset"):  # before its name and its last block, nothing is lost
            end = 262 + end % (len(whole.rstrip(b"\0")) - 262)
        file.write_bytes(whole[:end])
        # A cut between two TFRecords leaves a valid file.
        assume(whole[end + 8 : end + 12] != struct.pack("<I", masked_crc32c(whole[end : end + 8])))
        with pytest.raises(InputError, match="cut off"):
            pack(file, folder / "out")


@pytest.mark.parametrize("name", ["t.csv", "train-images-idx3-ubyte.gz", "a.parquet", "data.mdb"])
@pytest.mark.parametrize(
    "content, cause",
    [
        ("<!DOCTYPE html><title>404</title>", "error page"),
        ('<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>', "error page"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "Git LFS"),
        ("", "is empty"),
    ],
)
def test_stand_ins_for_data_are_named(name, content, cause):
    with pytest.raises(InputError, match=cause):
        pack(put(name, content))


def test_idx_counts_must_agree():
    images = making.write_idx("idx", examples())
    put("idx/train-labels-idx1-ubyte", making.idx(np.zeros(11, np.uint8)))
    with pytest.raises(InputError, match="12 images .* 11 labels"):
        pack(images)


def test_idx_labels_can_be_named_and_are_checked():
    images = put("pictures", making.idx(np.zeros((3, 2, 2), np.uint8)))
    with pytest.raises(InputError, match="no label file"):
        pack(images)
    put("answers", making.idx(np.array([1, -2, 0.5], ">f4"), 0x0D))
    with pytest.raises(InputError, match="(?s)index 1 has the negative.*index 2 has the fraction"):
        pack(images, labels="answers")


@pytest.mark.parametrize("shape", [(2**31, 28, 28), (10**6, 1000, 1000), (1, 20000, 20000)])
def test_idx_past_a_limit_is_refused_from_its_header(shape):
    images = making.write_idx("idx", examples(1))
    put(images, gzip.compress(struct.pack(">4I", 0x803, *shape)))
    with pytest.raises(InputError, match="past the limit"):
        pack(images)


def test_a_tfrecord_past_the_limit_is_refused_from_its_header():
    length = struct.pack("<Q", 2**40)
    with pytest.raises(InputError, match="past the limit"):
        pack(put("big", length + struct.pack("<I", masked_crc32c(length))))


@pytest.mark.parametrize("write", [making.write_tfrecord, making.write_parquet])
@pytest.mark.parametrize("source", ["shards", "shards/part-*"])
def test_shards_are_joined(write, source):
    samples = examples()
    for number in range(3):
        put(f"shards/part-{number}", write("one", samples[number::3]).read_bytes())
    put("shards/README.md", "Three shards.")
    pack(source)
    assert contents() == expected(samples)


def test_tfrecord_keys_filters_and_bare_pixels():
    samples = examples()
    rows = [
        {"px": image.tobytes(), "height": 6, "width": 5, "kind": b"k%d" % label, "fold": index % 2}
        for index, (image, label) in enumerate(samples)
    ]
    source = put("rows", making.tfrecord(rows))
    with pytest.raises(InputError, match="no column 'kinds'; did you mean 'kind'"):
        pack(source, image_key="px", label_key="kinds")
    pack(source, image_key="px", label_key="kind", where={"fold": 1})
    assert contents() == expected((image, f"k{label}") for image, label in samples[1::2])


def test_one_damaged_tfrecord_can_be_skipped():
    source = making.write_tfrecord(".", examples())
    damaged = bytearray(source.read_bytes())
    damaged[60] ^= 1
    manifest = pack(put(source, damaged), skip_bad=True)
    assert manifest.samples == 11
    assert manifest.skipped == [
        {"source": "train.tfrecord record 1", "cause": "fails its checksum"}
    ]


def test_parquet_keeps_its_declared_classes_in_order():
    samples, names = examples(), ["zebra", "ant", "mole", "unused"]
    source = making.write_parquet(".", samples, names)
    assert pack(source).classes == names
    assert contents() == expected((image, names[label]) for image, label in samples)
    assert "train.parquet row 2: 1/1.png" in read_origins(Path("out"))
    assert pack(source, classes=["mole", 0]).classes == ["zebra", "mole"]
    assert pack(source, where={"label": "ant"}).samples == 4


def test_declared_classes_of_one_name_stay_apart():
    source = making.write_parquet(".", examples(), ["crane", "owl", "crane"])
    assert pack(source).classes == ["crane (0)", "owl", "crane (2)"]


def test_parquet_lists_each_bad_row():
    image = {"bytes": encoded(examples()[0][0]), "path": None}
    columns = {"image": [image] * 3 + [None], "label": [-1, None, 2, 0]}
    causes = "row 1 has the negative.*row 2 has an empty.*row 3 .*only 2.*row 4 names no image"
    with pytest.raises(InputError, match=f"(?s){causes}"):
        pack(put("t.parquet", making.parquet(columns, ["a", "b"])))


def test_raw_records_are_those_of_the_record_format():
    [(image, label)] = samples = examples(1)
    pack(making.write_idx(".", samples))
    with open_records(Path("out")) as transaction:
        assert list(transaction.cursor()) == [(b"00000000", encode_record(image, label))]


def test_lmdb_with_channels_first():
    samples, records = examples(), []
    for image, label in samples:
        record = tensor_protos()()
        planes = image.transpose(2, 0, 1)
        record.protos.add(data_type=BYTE, dims=planes.shape, byte_data=planes.tobytes())
        record.protos.add(data_type=INT32, int32_data=[label])
        records.append(record.SerializeToString())
    pack(making.write_records("db", records), channel_order="rgb")
    assert contents() == expected(samples)


def test_a_pack_is_a_source_with_its_class_names():
    first = pack(making.write_parquet(".", examples(), ["c", "b", "a"]), "first")
    again = pack("first")
    assert (again.classes, again.sha256) == (first.classes, first.sha256)
    assert not Path("first/lock.mdb").exists()


def test_caffe_and_lmdb_1_are_named():
    datum = b"\x08\x01\x10\x02\x18\x02" + making.field(4, bytes(4)) + b"\x28\x03"
    with pytest.raises(InputError, match="Caffe LMDB .* not a Caffe2"):
        pack(making.write_records("caffe", [datum]))
    with pytest.raises(InputError, match="LMDB 1.0"):
        pack(making.write_records("new", [encode_record(*examples()[0])], lib_version=1))


NAMED = {"folders": "tar", "table": "csv", "jsonl": "jsonl", "numpy": "npz", "idx": "idx.gz"}
NAMED |= {name: name for name in ("webdataset", "tfrecord", "parquet", "lmdb")}


@pytest.mark.parametrize("format", NAMED)
def test_the_key_format_takes_its_own_sources_and_refuses_the_others(format):
    for name, written in NAMED.items():
        source = FORMATS[written](name, examples())
        for named in (source, name):
            # The table lies beside class folders, and two pairs of formats are read alike.
            if name == format or (format, named) == ("folders", "table"):
                pack(named, format=format)
                assert contents() == expected(examples())
            elif {format, name} not in ({"table", "jsonl"}, {"idx", "numpy"}):
                with pytest.raises(InputError):
                    pack(named, format=format)


def test_the_key_format_settles_what_would_be_taken_for_something_else(photos):
    names = ["test", "train"]
    making.write_folders("words", [(image, names[n]) for image, n in examples(8, 2)])
    assert pack("words", format="folders").classes == names
    rows = "path,label\n" + "".join(f"{n % 3}/{n}.png,{'xy'[n % 2]}\n" for n in range(12))
    put(photos / "labels.csv", rows)
    assert (len(pack(photos).classes), pack(photos, format="table").classes) == (3, ["x", "y"])
    put(photos / "metadata.csv", rows)
    assert (pack(photos).classes, len(pack(photos, format="folders").classes)) == (["x", "y"], 3)
    members = {}
    for name, data in making.as_members(examples()).items():
        members |= {name: data, name.replace(".png", ".json"): b'{"category": "photo"}'}
    making.write_tar("a.tar", members)
    assert (len(pack("a.tar").classes), len(pack("a.tar", format="folders").classes)) == (1, 3)
