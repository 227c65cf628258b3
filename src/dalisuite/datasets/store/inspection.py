"""Look through a Caffe2 LMDB, packed here or elsewhere, for what it holds and for damage."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from dalisuite.common.files import file_sha256
from dalisuite.common.text import printable
from dalisuite.datasets.bad_samples import BadSamples
from dalisuite.datasets.console import progress
from dalisuite.datasets.images.decoding import decode, open_image
from dalisuite.datasets.images.sheet import COLUMNS, MOST_ROWS, thumbnail
from dalisuite.datasets.origins import read_origins
from dalisuite.datasets.samples import BadSample
from dalisuite.datasets.sources import caffe2_lmdb
from dalisuite.errors import InputError
from dalisuite.formats.records import INT32, read_manifest

_SHAPES_SHOWN = 10


class Inspection:
    def __init__(self, place: Path) -> None:
        """Decode every record. Damage that keeps the file from being opened is an error."""
        file = _database(place)
        self.count = caffe2_lmdb.check_structure(file, file)
        self.labels, self.shapes = Counter[int](), Counter[str]()
        self.thumbnails: dict[int, list[Image.Image]] = defaultdict(list)
        self.manifest, self.damage, origins = None, [], []
        if file.name == "data.mdb" and file.with_name("manifest.json").exists():
            try:
                self.manifest = read_manifest(file.parent)
                origins = read_origins(file.parent)
            except InputError as error:
                self.damage.append(str(error))

        bad, records = BadSamples(), caffe2_lmdb.records(file, file)
        shown = progress(records, str(place), "checked", lambda: self.count)
        for index, (key, record) in enumerate(shown):
            try:
                self._examine(record)
            except BadSample as problem:
                origin = f" ({origins[index]})" if index < len(origins) else ""
                bad.add(f"record {key}{origin}", problem)

        self.damage += bad.lines()
        if not self.count:
            self.damage.append("it holds no records")
        if manifest := self.manifest:
            if manifest.samples != self.count:
                self.damage.append(f"the manifest says {manifest.samples:,} samples")
            if file_sha256(file) != manifest.sha256:
                self.damage.append("data.mdb differs from the SHA-256 in its manifest")

    def class_name(self, label: int) -> str:
        return printable(self.manifest.classes[label]) if self.manifest else str(label)

    def _examine(self, record: bytes) -> None:
        image_tensor, label_tensor, *more = caffe2_lmdb.tensors(record)
        if more:
            raise BadSample("has a third tensor, which DALI takes for a box; pack it to drop that")
        if label_tensor.data_type != INT32 or len(label_tensor.int32_data) != 1:
            raise BadSample(
                "has a label that is not one int32, as DALI needs; pack it to convert that"
            )
        label, manifest = label_tensor.int32_data[0], self.manifest
        if label < 0:
            raise BadSample("has the negative label {}", label)
        if manifest and label >= len(manifest.classes):
            raise BadSample("has the label {}, past the classes of the manifest", label)

        data = caffe2_lmdb.image_of(image_tensor)
        if isinstance(data, bytes) and len(image_tensor.dims) > 1 and image_tensor.byte_data:
            raise BadSample(
                "holds an image file with the dims of its pixels; pack it to drop those"
            )
        image = decode(data).image
        shape = [image.height, image.width, len(image.getbands())]
        encoding = "raw" if isinstance(data, np.ndarray) else str(open_image(data).format).lower()
        self.labels[label] += 1
        self.shapes["{}x{}x{} {}".format(*shape, encoding)] += 1
        if label in self.thumbnails or len(self.thumbnails) < MOST_ROWS:
            if len(self.thumbnails[label]) < COLUMNS:
                self.thumbnails[label].append(thumbnail(image))
        if manifest and any(
            stated not in (None, side) for stated, side in zip(manifest.shape, shape, strict=False)
        ):
            raise BadSample("has the shape {}, and the manifest says {}", shape, manifest.shape)

    def report(self) -> str:
        manifest = self.manifest
        labels = range(len(manifest.classes)) if manifest else sorted(self.labels)
        lines = [f"{self.count} samples, {len(labels)} classes", "", "label  samples  class"]
        lines += [
            f"{label:>5}  {self.labels[label]:>7}  {self.class_name(label)}" for label in labels
        ]
        lines += ["", f"samples  shape ({len(self.shapes)} in all)"]
        lines += [f"{count:>7}  {shape}" for shape, count in self.shapes.most_common(_SHAPES_SHOWN)]
        if manifest and manifest.skipped:
            lines += [
                "",
                f"{len(manifest.skipped)} bad samples were skipped; the manifest lists them",
            ]
        if not self.damage:
            lines += ["", "No damage found"]
        return "\n".join(lines)


def _database(place: Path) -> Path:
    file = place / "data.mdb" if place.is_dir() else place
    if file.is_file():
        return file
    if splits := sorted(place.glob("*/data.mdb")):
        raise InputError(f"{file} does not exist; name one split, such as {splits[-1].parent}")
    raise InputError(f"{file} does not exist; `dalisuite pack` writes it")
