"""Look through a Caffe2 LMDB, packed here or elsewhere, for what it holds and for damage."""

from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from dalisuite.common.files import file_sha256
from dalisuite.common.text import printable
from dalisuite.datasets.console import progress
from dalisuite.datasets.faults import Faults
from dalisuite.datasets.images.decoding import decode, open_image
from dalisuite.datasets.images.sheet import COLUMNS, MOST_ROWS, thumbnail
from dalisuite.datasets.origins import read_origins
from dalisuite.datasets.samples import BadSample
from dalisuite.datasets.sources import caffe2
from dalisuite.errors import InputError
from dalisuite.formats.records import INT32, Manifest, read_manifest

_SHAPES_SHOWN = 10


@dataclass
class Findings:
    manifest: Manifest | None = None
    records: int = 0
    labels: Counter[int] = field(default_factory=Counter)
    shapes: Counter[str] = field(default_factory=Counter)
    thumbnails: dict[int, list[Image.Image]] = field(default_factory=lambda: defaultdict(list))
    damage: list[str] = field(default_factory=list)

    def class_name(self, label: int) -> str:
        return printable(self.manifest.classes[label]) if self.manifest else str(label)


def examine(place: Path) -> Findings:
    """Decode every record. Damage that keeps the file from being opened is an error."""
    file = _data_file(place)
    count = caffe2.check_structure(file, file)
    findings, faults, origins = Findings(), Faults(), []
    if file.name == "data.mdb" and file.with_name("manifest.json").exists():
        try:
            findings.manifest = read_manifest(file.parent)
            origins = read_origins(file.parent)
        except InputError as error:
            findings.damage.append(str(error))

    with closing(caffe2.records(file, file)) as records:
        for index, (key, record) in enumerate(
            progress(records, str(place), "checked", lambda: count)
        ):
            findings.records += 1
            try:
                _examine_record(record, findings)
            except BadSample as problem:
                origin = f" ({origins[index]})" if index < len(origins) else ""
                faults.add(f"record {key}{origin}", problem)

    findings.damage += faults.lines()
    if not findings.records:
        findings.damage.append("it holds no records")
    if manifest := findings.manifest:
        if manifest.samples != findings.records:
            findings.damage.append(f"the manifest says {manifest.samples:,} samples")
        if file_sha256(file) != manifest.sha256:
            findings.damage.append("data.mdb differs from the SHA-256 in its manifest")
    return findings


def _data_file(place: Path) -> Path:
    file = place / "data.mdb" if place.is_dir() else place
    if file.is_file():
        return file
    splits = sorted(found.parent for found in place.glob("*/data.mdb"))
    advice = f"name one split, such as {splits[-1]}" if splits else "`dalisuite pack` writes it"
    raise InputError(printable(f"{file} does not exist; {advice}"))


def _examine_record(record: bytes, findings: Findings) -> None:
    image_tensor, label_tensor, *more = caffe2.tensors(record)
    if more:
        raise BadSample("has a third tensor, which DALI takes for a box; pack it to drop that")
    if label_tensor.data_type != INT32 or len(label_tensor.int32_data) != 1:
        raise BadSample("has a label that is not one int32, as DALI needs; pack it to convert that")
    label, manifest = label_tensor.int32_data[0], findings.manifest
    if label < 0:
        raise BadSample("has the negative label {}", label)
    if manifest and label >= len(manifest.classes):
        raise BadSample("has the label {}, past the classes of the manifest", label)

    data = caffe2.image_of(image_tensor)
    if isinstance(data, bytes) and len(image_tensor.dims) > 1 and image_tensor.byte_data:
        raise BadSample("holds an image file with the dims of its pixels; pack it to drop those")
    image = decode(data).image
    shape = [image.height, image.width, len(image.getbands())]
    encoding = "raw" if isinstance(data, np.ndarray) else str(open_image(data).format).lower()
    findings.labels[label] += 1
    findings.shapes["{}x{}x{} {}".format(*shape, encoding)] += 1
    if label in findings.thumbnails or len(findings.thumbnails) < MOST_ROWS:
        if len(findings.thumbnails[label]) < COLUMNS:
            findings.thumbnails[label].append(thumbnail(image))
    if manifest and any(
        stated not in (None, side) for stated, side in zip(manifest.shape, shape, strict=False)
    ):
        raise BadSample("has the shape {}, and the manifest says {}", shape, manifest.shape)


def report(findings: Findings) -> str:
    manifest = findings.manifest
    labels = range(len(manifest.classes)) if manifest else sorted(findings.labels)
    lines = [f"{findings.records} samples, {len(labels)} classes", "", "label  samples  class"]
    lines += [
        f"{label:>5}  {findings.labels[label]:>7}  {findings.class_name(label)}" for label in labels
    ]
    lines += ["", "samples  shape"]
    lines += [f"{count:>7}  {shape}" for shape, count in findings.shapes.most_common(_SHAPES_SHOWN)]
    if len(findings.shapes) > _SHAPES_SHOWN:
        lines.append(f"and {len(findings.shapes) - _SHAPES_SHOWN} more shapes")
    if manifest and manifest.skipped:
        lines += ["", f"{len(manifest.skipped)} bad samples were skipped; the manifest lists them"]
    if not findings.damage:
        lines += ["", "No damage found"]
    return "\n".join(lines)
