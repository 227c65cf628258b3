"""Write small sources in every format, without the code under test, and read packs back."""

import gzip
import io
import json
import struct
import tarfile
import tempfile
import zipfile
import zlib
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import lmdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from tensorboard.summary.writer.record_writer import RecordWriter

import dalisuite.cli.data  # noqa: F401
from dalisuite.cli.parser import run_command
from dalisuite.datasets import packing
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.formats.kinds import sentence
from dalisuite.formats.records import (
    decode_record,
    encode_record,
    open_records,
    read_manifest,
    write_pack,
)


def examples(count=12, classes=3, shape=(6, 5, 3), seed=0):
    random = np.random.default_rng(seed)
    return [(random.integers(0, 256, shape, np.uint8), index % classes) for index in range(count)]


def encoded(image, format="PNG", **options):
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
    stream = io.BytesIO()
    image.save(stream, format, **options)
    return stream.getvalue()


def put(path, data):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def write_folders(folder, samples):
    for index, (pixels, label) in enumerate(samples):
        put(Path(folder, str(label), f"{index}.png"), encoded(pixels))
    return Path(folder)


def write_list(folder, samples, name="list.txt", header="", separator=" "):
    write_folders(folder, samples)
    rows = [f"{label}/{index}.png{separator}{label}\n" for index, (_, label) in enumerate(samples)]
    return put(Path(folder, name), header + "".join(rows))


def idx(values, code=0x08):
    return struct.pack(f">2xBB{values.ndim}I", code, values.ndim, *values.shape) + values.tobytes()


def write_idx(folder, samples, suffix=""):
    compress = gzip.compress if suffix else bytes
    images, labels = (np.array(column, np.uint8) for column in zip(*samples, strict=True))
    put(Path(folder, f"train-labels-idx1-ubyte{suffix}"), compress(idx(labels)))
    images = images[..., 0] if images.shape[-1] == 1 else images
    return put(Path(folder, f"train-images-idx3-ubyte{suffix}"), compress(idx(images)))


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def field(number, data):
    return varint(number << 3 | 2) + varint(len(data)) + data


def tf_example(features):
    def feature(value):
        if isinstance(value, bytes):
            return field(1, field(1, value))
        if isinstance(value, float):
            return field(2, field(1, struct.pack("<f", value)))
        return field(3, field(1, varint(value)))

    entries = (field(1, key.encode()) + field(2, feature(value)) for key, value in features.items())
    return field(1, b"".join(field(1, entry) for entry in entries))


def tfrecord(rows):
    stream = io.BytesIO()
    for features in rows:
        RecordWriter(stream).write(tf_example(features))
    return stream.getvalue()


def write_tfrecord(folder, samples, compress=bytes):
    rows = [
        {"image/encoded": encoded(pixels), "image/class/label": label, "image/format": b"png"}
        for pixels, label in samples
    ]
    return put(Path(folder, "train.tfrecord"), compress(tfrecord(rows)))


def parquet(columns, names=None):
    features = {"image": {"_type": "Image"}, "label": {"names": names, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if names else None
    stream = io.BytesIO()
    pq.write_table(pa.table(columns, metadata=metadata), stream, row_group_size=5)
    return stream.getvalue()


def write_parquet(folder, samples, names=None, linked=False):
    if linked:
        write_folders(folder, samples)
    images = [
        {"bytes": None if linked else encoded(pixels), "path": f"{label}/{index}.png"}
        for index, (pixels, label) in enumerate(samples)
    ]
    columns = {"image": images, "label": [label for _, label in samples]}
    return put(Path(folder, "train.parquet"), parquet(columns, names))


def write_records(folder, records, lib_version=0):
    Path(folder).mkdir(parents=True, exist_ok=True)
    with lmdb.open(str(folder), lock=False, sync=False, lib_version=lib_version) as database:
        with database.begin(write=True) as transaction:
            for index, record in enumerate(records):
                transaction.put(b"%d" % index, record)
    return Path(folder)


def write_lmdb(folder, samples, encode=encoded):
    return write_records(folder, [encode_record(encode(image), label) for image, label in samples])


def write_raw_pack(folder, samples):
    classes = [str(label) for label in range(1 + max(label for _, label in samples))]
    shape, encoded = list(samples[0][0].shape), [encode_record(*sample) for sample in samples]
    Path(folder, "data.mdb").unlink(missing_ok=True)
    write_pack(
        Path(folder), encoded, samples=len(samples), classes=classes, shape=shape, encoding="raw"
    )
    return Path(folder)


def as_members(samples, prefix=""):
    return {f"{prefix}{label}/{n}.png": encoded(image) for n, (image, label) in enumerate(samples)}


def write_zip(path, members):
    with zipfile.ZipFile(put(path, b""), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return Path(path)


def write_tar(path, members, compression=""):
    """A member is its bytes, or the type and the target of a link. Pairs may repeat a name."""
    with tarfile.open(put(path, b""), f"w:{compression}") as archive:
        for name, data in members.items() if isinstance(members, dict) else members:
            member = tarfile.TarInfo(name)
            if isinstance(data, tuple):
                (member.type, member.linkname), data = data, b""
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return Path(path)


def write_webdataset(folder, samples, name="shard-000.tar"):
    members = {}
    for index, (pixels, label) in enumerate(samples):
        members |= {f"{index:03}.cls": b"%d" % label, f"{index:03}.png": encoded(pixels)}
    return write_tar(Path(folder, name), members)


def as_arrays(samples):
    return [np.array(column) for column in zip(*samples, strict=True)]


def write_npz(folder, samples, save=np.savez_compressed):
    save(path := put(Path(folder, "arrays.npz"), b""), *as_arrays(samples))
    return path


def write_npy(folder, samples):
    for name, values in zip("xy", as_arrays(samples), strict=True):
        np.save(put(Path(folder, f"{name}.npy"), b""), values)
    return Path(folder, "x.npy")


def write_loose(folder, samples, name, header, row, images="."):
    """Images without class folders, and a table with `row(index, label)` for each."""
    for index, (pixels, _) in enumerate(samples):
        put(Path(folder, images, f"{index}.png"), encoded(pixels))
    rows = [row(index, label) + "\n" for index, (_, label) in enumerate(samples)]
    return put(Path(folder, name), header + "".join(rows))


def write_jsonl(folder, samples):
    row = '{{"file_name": "{}.png", "label": {}}}'.format
    return write_loose(folder, samples, "metadata.jsonl", "", row)


def write_one_hot(folder, samples):
    def row(index, label):
        return f"{index}.png, " + ", ".join(str(int(label == other)) for other in range(4))

    return write_loose(folder, samples, "_classes.csv", "filename, 0, 1, 2, 3\n", row)


def write_ids(folder, samples):
    return write_loose(folder, samples, "labels.csv", "id,label\n", "{},{}".format, "images")


FORMATS = {
    "folders": write_folders,
    "glob of images": lambda folder, samples: write_folders(folder, samples) / "*" / "*.png",
    "list": write_list,
    "csv": lambda folder, samples: write_list(folder, samples, "t.csv", "path,label\n", ","),
    "tsv": lambda folder, samples: write_list(folder, samples, "t.tsv", "", "\t"),
    "idx": write_idx,
    "idx.gz": lambda folder, samples: write_idx(folder, samples, ".gz"),
    "folder of idx": lambda folder, samples: write_idx(folder, samples).parent,
    "tfrecord": write_tfrecord,
    "tfrecord.gz": lambda folder, samples: write_tfrecord(folder, samples, gzip.compress),
    "parquet": write_parquet,
    "parquet of paths": lambda folder, samples: write_parquet(folder, samples, linked=True),
    "lmdb": write_lmdb,
    "lmdb of pixels": write_raw_pack,
    "tfrecord.zlib": lambda folder, samples: write_tfrecord(folder, samples, zlib.compress),
    "zip": lambda folder, samples: write_zip(Path(folder, "a.zip"), as_members(samples)),
    "wrapped zip": lambda folder, samples: write_zip(
        Path(folder, "a"), as_members(samples, "a/b/")
    ),
    "tar": lambda folder, samples: write_tar(Path(folder, "a.tar"), as_members(samples, "./")),
    "tar.gz": lambda folder, samples: write_tar(Path(folder, "a"), as_members(samples, "a/"), "gz"),
    "tar.xz": lambda folder, samples: write_tar(Path(folder, "a"), as_members(samples), "xz"),
    "webdataset": write_webdataset,
    "npy": write_npy,
    "npz": write_npz,
    "jsonl": write_jsonl,
    "folder with metadata": lambda folder, samples: write_jsonl(folder, samples).parent,
    "one-hot": write_one_hot,
    "bare ids": write_ids,
}


@contextmanager
def scratch():
    """A folder for one example of a property test, which cannot use `tmp_path`."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def pack(source, out="out", split=False, **settings):
    """The manifest of the first split."""
    manifests = packing.pack(
        DatasetSpec.parse({"train": str(source), **settings}), Path(out), split=split
    )
    return next(iter(manifests.values()))


def faults(source, **keys):
    """The sentences of the faults, which the workflow's packing stores for the verdict."""
    spec = DatasetSpec.parse({"train": str(source), **keys})
    first, *_ = packing.pack(spec, Path("out"), split=False, dataset="birds").values()
    return [sentence(finding) for finding in first.findings if finding.level == "fault"]


def said(manifest):
    return [sentence(finding) for finding in manifest.findings]


def records(folder="out"):
    with open_records(Path(folder)) as transaction:
        return [decode_record(record) for _, record in transaction.cursor()]


def contents(folder="out"):
    """The pixels and class names of a raw pack, in a form that `expected` can be compared with."""
    classes = read_manifest(Path(folder)).classes
    return expected((image, classes[label]) for image, label in records(folder))


def expected(samples):
    return sorted((pixels.shape, pixels.tobytes(), str(label)) for pixels, label in samples)


def command(*arguments):
    """What `pack` or `inspect` prints. Errors arrive as exceptions."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO())) as printed:
        run_command([str(part) for part in arguments])
    printed.seek(0)
    return printed.read()


def pack_step(keys, *downloads):
    """The arguments with which the workflow packs the data set `birds` into `out`."""
    put("config.json", json.dumps({"config": {"datasets": {"birds": keys}}}))
    return ["pack", "config.json", "birds", "1", "out", *downloads]
