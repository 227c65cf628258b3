"""Small data sets in each of DALI's formats. An image shows its number in its red channel."""

import io
import json
import struct
import tarfile

import lmdb
import numpy as np
from nvidia.dali import fn, tfrecord

CLASSES = ("ash", "birch", "cedar")
FORMATS = (
    "file",
    "files",
    "file_list",
    "numpy",
    "webdataset",
    "tfrecord",
    "mxnet",
    "caffe2",
    "coco",
)


def pixels(number):
    image = np.random.default_rng(number).integers(256, size=(8, 8, 3), dtype=np.uint8)
    image[..., 0] = number
    return image


def encoded(image):
    kind = b"P6" if image.ndim == 3 else b"P5"
    return kind + b"\n%d %d\n255\n" % image.shape[1::-1] + image.tobytes()


def label_of(number, count):
    """The classes lie one after another."""
    return number * len(CLASSES) // count


def class_folders(root, count, image=pixels, ending="ppm"):
    files = [root / CLASSES[label_of(n, count)] / f"{n:03}.{ending}" for n in range(count)]
    for number, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(encoded(image(number)))
    return files


def mask(number):
    return (
        np.random.default_rng(number)
        .choice(np.uint8([0, 100, 200]), (2, 2))
        .repeat(4, 0)
        .repeat(4, 1)
    )


def reader(kind, root, count):
    """A function that takes a reader's arguments, and gives its images and labels."""
    root.mkdir(parents=True)
    images = [encoded(pixels(number)) for number in range(count)]
    labels = [label_of(number, count) for number in range(count)]
    if kind == "numpy":
        for number in range(count):
            np.save(root / f"{number:03}.npy", pixels(number))
        return lambda **how: (fn.readers.numpy(file_root=root, **how), np.int32([0]))
    read = globals()[f"_{kind}"](root, images, labels)

    def decoded(**how):
        files, labels, *_ = read(**how)
        return fn.decoders.image(files, device="mixed"), labels

    return decoded


def _file(root, images, labels):
    class_folders(root, len(images))
    return lambda **how: fn.readers.file(file_root=root, **how)


def _files(root, images, labels):
    files = class_folders(root, len(images))
    return lambda **how: fn.readers.file(files=files, labels=labels, **how)


def _file_list(root, images, labels):
    files = class_folders(root, len(images))
    lines = (
        f"{file.relative_to(root)} {label}\r\n" for file, label in zip(files, labels, strict=True)
    )
    (root / "list.txt").write_text("".join(lines))
    return lambda **how: fn.readers.file(file_list=str(root / "list.txt"), **how)


def _coco(root, images, labels):
    names = [str(file.relative_to(root)) for file in class_folders(root, len(images))]
    listed = [{"id": n, "file_name": name, "width": 8, "height": 8} for n, name in enumerate(names)]
    boxes = [{"image_id": n, "category_id": 1, "bbox": [0, 0, 4, 4]} for n in range(len(names))]
    content = {"images": listed, "annotations": boxes, "categories": [{"id": 1}]}
    (root / "a.json").write_text(json.dumps(content))
    files = {"file_root": str(root), "annotations_file": str(root / "a.json")}
    return lambda **how: fn.readers.coco(**files, **how)[::2]


def _webdataset(root, images, labels):
    with tarfile.open(root / "a.tar", "w", format=tarfile.GNU_FORMAT) as tar:
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            for ending, content in (("ppm", image), ("cls", bytes([label]))):
                member = tarfile.TarInfo(f"{number}.{ending}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    return lambda **how: fn.readers.webdataset(paths=str(root / "a.tar"), ext=["ppm", "cls"], **how)


def _field(number, content):
    """Of a protocol buffer, for up to 16 kB."""
    size = [len(content)] if len(content) < 128 else [len(content) % 128 + 128, len(content) // 128]
    return bytes([number << 3 | 2, *size]) + content


def _indexed(root, records, line):
    starts = np.cumsum([0, *map(len, records)])
    (root / "a").write_bytes(b"".join(records))
    lines = (line.format(n, starts[n], len(record)) for n, record in enumerate(records))
    (root / "i").write_text("".join(lines))
    return {"path": str(root / "a"), "index_path": str(root / "i")}


def _tfrecord(root, images, labels):
    records = []
    for image, label in zip(images, labels, strict=True):
        values = {b"x": _field(1, _field(1, image)), b"y": _field(3, bytes([8, label]))}
        entries = (_field(1, _field(1, key) + _field(2, value)) for key, value in values.items())
        example = _field(1, b"".join(entries))
        records.append(struct.pack("<Q4x", len(example)) + example + bytes(4))
    files = _indexed(root, records, "{1} {2}\n")
    features = {
        "x": tfrecord.FixedLenFeature((), tfrecord.string, ""),
        "y": tfrecord.FixedLenFeature([1], tfrecord.int64, -1),
    }
    return lambda **how: fn.readers.tfrecord(features=features, **files, **how).values()


def _mxnet(root, images, labels):
    records = []
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        body = struct.pack("<IfQQ", 0, label, number, 0) + image
        records.append(struct.pack("<II", 0xCED7230A, len(body)) + body + bytes(-len(body) % 4))
    files = _indexed(root, records, "{0}\t{1}\n")
    return lambda **how: fn.readers.mxnet(**files, **how)


def _caffe2(root, images, labels):
    with lmdb.open(str(root), lib_version=0) as store, store.begin(write=True) as change:
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            tensors = bytes([16, 4]) + _field(6, image), bytes([16, 2]) + _field(4, bytes([label]))
            # An empty name ends in a zero byte. DALI 1.53 reads a key up to one, past the file too.
            record = b"".join(_field(1, tensor + _field(7, b"")) for tensor in tensors)
            change.put(b"%08d" % number, record)
    return lambda **how: fn.readers.caffe2(path=str(root), **how)
