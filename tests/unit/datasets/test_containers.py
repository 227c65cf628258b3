"""Archives, WebDataset shards and arrays, and the sound files that are not read."""

import gzip
import io
import json
import pickle
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from unit.datasets import making
from unit.datasets.making import (
    FORMATS,
    as_members,
    contents,
    encoded,
    examples,
    expected,
    pack,
    put,
    records,
    said,
    write_tar,
    write_zip,
)

from dalisuite.datasets import places
from dalisuite.datasets.origins import read_origins
from dalisuite.errors import InputError
from dalisuite.formats.records import BYTE, INT32, tensor_protos

SAMPLES = examples()
IMAGES, LABELS = making.as_arrays(SAMPLES)
ARCHIVES = pytest.mark.parametrize("write", [write_zip, write_tar])


@ARCHIVES
@pytest.mark.parametrize(
    "format", ["csv", "idx.gz", "tfrecord", "parquet", "lmdb", "npz", "zip", "bare ids", "one-hot"]
)
def test_an_archive_holds_any_other_source(write, format):
    source = FORMATS[format]("data", SAMPLES)
    members = {str(file): file.read_bytes() for file in Path("data").rglob("*") if file.is_file()}
    write("all", members | {"__MACOSX/data/._0.png": b"\0\5", "README.md": b"Hello"})
    for named in ("all", f"all/{source}"):
        pack(named)
        assert contents() == expected(SAMPLES)


@ARCHIVES
def test_an_archive_is_read_in_the_order_of_its_folder(write, photos):
    write("all", dict(reversed(as_members(SAMPLES, "photos/").items())))
    first = pack(photos, "first", truncate_at=6)
    for source in ("all", "all/photos/*/*.png"):
        assert pack(source, truncate_at=6).sha256 == first.sha256
        assert read_origins(Path("out")) == read_origins(Path("first"))


def test_a_table_finds_its_images_in_an_archive_beside_it():
    write_zip("data/train.zip", {f"train/{n}.png": encoded(im) for n, im in enumerate(IMAGES)})
    put("data/labels.csv", "id,label\n" + "".join(f"{n},{y}\n" for n, y in enumerate(LABELS)))
    for settings in ({}, {"root": "data/train.zip"}):
        pack("data/labels.csv", **settings)
        assert contents() == expected(SAMPLES)


@ARCHIVES
def test_no_path_leads_outside_an_archive(write, photos):
    with pytest.raises(InputError, match="'../0/x.png', which leads outside it"):
        pack(write("a", as_members(SAMPLES) | {"../0/x.png": b""}))
    outside = ["../photos/0/0.png", "../0/0.png", photos / "0/0.png"]
    table = "".join(f"{path},a\n" for path in ["0/0.png", *outside]).encode()
    write("a", as_members(SAMPLES) | {"t.csv": table})
    assert len(pack("a/t.csv", skip_bad=True).skipped) == 3


def test_links_in_a_tar_stay_inside_it(photos):
    links = {
        "0/hard.png": (tarfile.LNKTYPE, "0/0.png"),
        "0/soft.png": (tarfile.SYMTYPE, "../0/3.png"),
        "0/out.png": (tarfile.SYMTYPE, "../../photos/0/0.png"),
        "0/root.png": (tarfile.SYMTYPE, str(photos / "0/0.png")),
    }
    manifest = pack(write_tar("a.tar", as_members(SAMPLES) | links), skip_bad=True)
    assert contents() == expected([*SAMPLES, SAMPLES[0], SAMPLES[3]])
    assert [entry["source"] for entry in manifest.skipped] == ["0/out.png", "0/root.png"]


def test_a_linked_folder_in_a_tar_is_read_like_one_on_a_disk():
    members = {name.replace("2/", ".store/2/"): data for name, data in as_members(SAMPLES).items()}
    links = {"2": ".alias/2", ".alias": "./.store/", "0/up": "..", "gone": "/data", "loop": "loop"}
    members |= {name: (tarfile.SYMTYPE, target) for name, target in links.items()}
    [warning] = said(pack(write_tar("a.tar", members), accept=["left-out"]))
    assert contents() == expected(SAMPLES)
    assert "gone, loop is a link to nothing" in warning


def test_a_guess_at_the_names_in_a_zip_is_refused():
    members = as_members([(IMAGES[0], "Qpfel"), (IMAGES[1], "Birnen")])
    put(
        "a.zip", write_zip("a.zip", members).read_bytes().replace(b"Qpfel", "Äpfel".encode("cp437"))
    )
    for source in ("a.zip", "a.zip/*/*.png"):
        with pytest.raises(InputError, match="names in a.zip are not UTF-8.*`text_encoding`"):
            pack(source)
    manifest = pack("a.zip", text_encoding="cp437")
    assert set(manifest.classes) == {"Äpfel", "Birnen"} and not said(manifest)


@pytest.mark.parametrize("encoding, named", [("utf-8", None), ("cp866", "cp866")])
def test_names_in_a_zip_without_the_utf_8_flag(encoding, named):
    name = "собака".encode(encoding)
    members = as_members([(IMAGES[0], "x" * len(name)), (IMAGES[1], "a::b")])
    put("a.zip", write_zip("a.zip", members).read_bytes().replace(b"x" * len(name), name))
    manifest = pack("a.zip", text_encoding=named)
    assert manifest.classes == ["a::b", "собака"] and not said(manifest)


@pytest.mark.parametrize("format", ["zip", "tar", "tar.gz", "webdataset", "npy", "tfrecord.zlib"])
def test_the_limit_on_unpacked_size_holds(format, monkeypatch):
    monkeypatch.setattr(places, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks past the limit"):
        pack(FORMATS[format]("data", SAMPLES))


def test_a_huge_member_is_refused_from_its_header():
    member = tarfile.TarInfo("a/0.png")
    member.size = 2**40
    with pytest.raises(InputError, match="past the limit of 256 GiB"):
        pack(put("a.tgz", gzip.compress(member.tobuf(tarfile.GNU_FORMAT) + bytes(4096))))


def test_archives_may_not_nest_without_end():
    inner = write_zip("a.zip", as_members(SAMPLES))
    for _ in range(3):
        write_zip(inner, {"a.zip": inner.read_bytes()})
    with pytest.raises(InputError, match="a.zip nests archives past the limit"):
        pack(inner)


def test_one_damaged_member_of_a_zip_can_be_skipped():
    data = bytearray(write_zip("a.zip", as_members(SAMPLES)).read_bytes())
    data[100] ^= 1
    [entry] = pack(put("a.zip", data), skip_bad=True).skipped
    assert entry["source"] == "0/0.png" and "damaged" in entry["cause"]


def test_webdataset_labels_in_json_and_shards_joined():
    for shard in range(2):
        members = {}
        for index in range(shard, 12, 2):
            fields = {"label": int(LABELS[index]), "site": "ab"[index < 6]}
            members[f"s/{index}.json"] = json.dumps(fields).encode()
            members[f"s/{index}.{('png', 'bmp')[index % 3 == 0]}"] = encoded(IMAGES[index])
        write_tar(f"data/{shard}.tar.gz", members, "gz")
    pack("data")
    assert contents() == expected(SAMPLES)
    assert "0.tar.gz sample s/2" in read_origins(Path("out"))
    assert pack("data/*.gz", label_key="site", where={"label": 0}).classes == ["a", "b"]


def shard(key, order=list, extension="cls"):
    """`key` names a sample by its number and its label, and `order` arranges the members."""
    members = []
    for index, (pixels, label) in enumerate(SAMPLES):
        text = json.dumps({"label": label}) if extension == "json" else str(label)
        name = key.format(n=index, half=index // 2, part=index // 6, label=label)
        members += [(f"{name}.png", encoded(pixels)), (f"{name}.{extension}", text.encode())]
    return write_tar("a.tar", order(members))


def apart(members):
    return members[::2] + members[1::2]


@pytest.mark.parametrize("extension", ["cls", "json"])
@pytest.mark.parametrize(
    "key, order, message",
    [
        ("part{part}/{n}", apart, "is no sound WebDataset"),
        ("{n}", apart, "is no sound WebDataset"),
        ("part{part}/img_jpg.rf.{n}", list, "is no sound WebDataset"),
        ("img_jpg.rf.{n}", list, "is no sound WebDataset"),
        ("{n}", lambda all: all[:4] + apart(all[4:]), "image and the label of 2 apart"),
        ("{n}", lambda all: all[:1] + all[2:] + all[1:2], "image and the label of 0 apart"),
        ("{half}", list, "repeats the key 0"),
    ],
)
def test_a_faulty_webdataset_is_refused(key, order, message, extension):
    with pytest.raises(InputError, match=f"a.tar .*{message}.*follow each other"):
        pack(shard(key, order, extension), skip_bad=True)


def test_labels_beside_the_images_may_agree_with_the_folders():
    pack(shard("{label}/{n}", apart))
    assert contents() == expected(SAMPLES)


def test_notes_in_a_webdataset_are_passed_over_and_a_key_may_come_again_later():
    notes = [("LICENSE", b"x"), ("info.json", b'{"labels": ["a", "b"]}')]
    pack(shard("{n}", lambda members: [*notes, *members, *members[:2], ("README.md", b"x")]))
    assert contents() == expected([*SAMPLES, SAMPLES[0]])


def test_an_image_file_in_a_tensor_with_the_dims_of_its_picture():
    def record(pixels, label):
        message = tensor_protos()()
        message.protos.add(data_type=BYTE, dims=pixels.shape, byte_data=encoded(pixels))
        message.protos.add(data_type=INT32, int32_data=[label])
        return message.SerializeToString()

    pack(making.write_records("db", [record(*sample) for sample in SAMPLES]))
    assert contents() == expected(SAMPLES)
    with pytest.raises(InputError, match="image file with the dims.*\n.*and 11 more like it"):
        making.command("inspect", "db")


@pytest.mark.parametrize(
    "images, labels",
    [
        (IMAGES / 255, LABELS.astype("f4")),
        (IMAGES.astype("f4"), LABELS[:, None]),
        (IMAGES.astype("i8"), np.eye(3)[LABELS]),
        (IMAGES.astype("u2") * 257, LABELS.astype(str)),
        ((IMAGES.astype("u2") * 257).astype(">u2"), LABELS),
        (IMAGES.transpose(0, 3, 1, 2), LABELS.astype(bytes)),
        (np.asfortranarray(IMAGES), np.eye(3, dtype=bool)[LABELS]),
    ],
)
def test_arrays_of_every_usual_type(images, labels):
    np.savez("arrays.npz", images=images, labels=labels, class_names=np.array(["a", "b", "c"]))
    pack("arrays.npz")
    assert contents() == expected(SAMPLES)


@pytest.mark.parametrize(
    "named, message",
    [
        ({"x": IMAGES}, "no array of labels"),
        ({"x": IMAGES, "y": LABELS[1:]}, "the counts differ"),
        ({"x": IMAGES, "y": np.ones((12, 3))}, "index 0 is marked as 0, 1, 2"),
        ({"x": IMAGES, "fine_labels": LABELS, "coarse_labels": LABELS}, "ambiguous"),
        ({"x": IMAGES.reshape(12, -1), "y": LABELS}, "flat rows"),
        ({"x": np.zeros((12, 8, 8, 8), "u1"), "y": LABELS}, "reshape it"),
        ({"x": IMAGES / 128 - 1, "y": LABELS}, "before they are normalised"),
        ({"x": IMAGES, "y": LABELS.astype(object)}, "pickle, which is never loaded"),
    ],
)
def test_faulty_arrays_say_why(named, message):
    np.savez("arrays.npz", **named)
    with pytest.raises(InputError, match=message):
        pack("arrays.npz")


def test_arrays_can_be_chosen_by_name():
    np.savez("a.npz", images=IMAGES, masks=IMAGES[..., 0], fine_y=LABELS, coarse_y=LABELS > 0)
    with pytest.raises(InputError, match="image_key"):
        pack("a.npz", label_key="fine_y")
    pack("a.npz", image_key="images", label_key="fine_y")
    assert contents() == expected(SAMPLES)


def locked_zip():
    data = bytearray(write_zip("locked", as_members(SAMPLES[:1])).read_bytes())
    data[data.index(b"PK\1\2") + 8] |= 1
    return data


def zipped(*names):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name in names:
            archive.writestr(name, "")
    return stream.getvalue()


@pytest.mark.parametrize(
    "content, message",
    [
        (lambda: pickle.dumps({b"data": IMAGES}, 2), "pickle, which is never loaded.*numpy.savez"),
        (lambda: pickle.dumps([IMAGES], 5), "pickle"),
        (lambda: zipped("m/data.pkl", "m/byteorder"), "PyTorch pickle"),
        (lambda: zipped("[Content_Types].xml"), "save the sheet as CSV"),
        (locked_zip, "has a password.*unpack it"),
        (lambda: b"\x89HDF\r\n\x1a\n" + bytes(99), "HDF5 file; save"),
        (lambda: b"ARROW1\0\0", "Arrow file; write it as Parquet"),
        (lambda: b"7z\xbc\xaf\x27\x1c", "7z archive; unpack it"),
        (lambda: b'[{"file": "a.png", "label": 1}]', "JSON, and not one object to a line"),
        (lambda: (b"1" + b",0,255" * 32 + b"\n") * 3, "numbers like pixels.*numpy.savez"),
        (lambda: b"emotion,pixels\n3," + b"70 8 " * 32 + b"\n", "numbers like pixels"),
        (lambda: bytes(range(256)), "of no kind that can be read; a source is class folders"),
        (
            lambda: making.tfrecord([{"image": IMAGES[0].tobytes(), "label": 0}]),
            "90 bytes .* pixels without a size; add the features `height` and `width`",
        ),
    ],
)
def test_a_sound_file_is_named_and_never_called_damaged(content, message):
    with pytest.raises(InputError, match=message) as error:
        pack(put("data_batch_1", content()))
    assert "damaged" not in str(error.value) and "cut off" not in str(error.value)


def test_the_pickles_in_an_archive_are_named():
    batch = pickle.dumps({b"data": IMAGES}, 2)
    with pytest.raises(InputError, match="data_batch_1 is a Python pickle"):
        pack(write_tar("a.tgz", {"batches/data_batch_1": batch}, "gz"))


def test_the_colour_order_of_another_programs_lmdb():
    swapped = [(image[..., ::-1], label) for image, label in SAMPLES]
    source = making.write_lmdb("db", swapped, np.asarray)
    with pytest.raises(InputError, match="RGB or BGR.*`channel_order`"):
        pack(source)
    grey = [(image[..., :1].repeat(3, 2), label) for image, label in SAMPLES]
    pack(making.write_lmdb("grey", grey, np.asarray), "first")
    assert not said(pack(source, channel_order="rgb")) and contents() == expected(swapped)
    assert not said(pack(source, channel_order="bgr")) and contents() == expected(SAMPLES)
    assert not said(pack("first")) and len(records()) == 12
    assert not said(pack(making.write_lmdb("files", SAMPLES)))
