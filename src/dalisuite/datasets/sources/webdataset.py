"""WebDataset shards: tars in which the files of a sample follow each other, as 7.jpg and 7.cls."""

import itertools
import json
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dalisuite.datasets.archives import archives_around, tar_members
from dalisuite.datasets.limits import MAX_RECORD_BYTES
from dalisuite.datasets.names import column_key, named_like_image, names_labels
from dalisuite.datasets.places import Place, is_litter, read, unpacked
from dalisuite.datasets.samples import BadSample, Source
from dalisuite.datasets.sources.labels import class_name
from dalisuite.datasets.sources.named_features import open_features
from dalisuite.datasets.sources.tabular import Record, Rows
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError

LAYOUT = (
    "the files of a WebDataset sample follow each other in a tar, as `tar --sort=name` puts them, "
    "and share a name of their own up to its first dot"
)
_MEMBERS_CHECKED_REMOTELY = 1000


def is_webdataset(tar: Place, spec: DatasetSpec) -> bool:
    """Whether one of the first samples has a label beside its image."""
    # Any other tar is read as a folder, whose reader reports its faults.
    with suppress(InputError):
        for _, members in _groups(tar, 16):
            record = _features(dict(members))
            if isinstance(record, dict) and _has_image(record) and _labels(record, spec):
                return True
    return False


def open_webdataset(file: Place, spec: DatasetSpec) -> list[Source]:
    parts = open_features(file, lambda: _records(file, spec), spec)
    if parts[0].unlabelled:  # the first sample's label may only lie elsewhere, which is an error
        most = None if isinstance(file, Path) else _MEMBERS_CHECKED_REMOTELY
        deque(_records(file, spec, most), maxlen=0)
    return parts


def label_beside(image: Place, spec: DatasetSpec) -> str | None:
    """What a WebDataset would give as the label of an image that is read as a plain file."""
    # On a disk, JSON beside an image is more likely a note of some other program.
    extensions = ["cls", "json"] if archives_around(image) else ["cls"]
    keys = dict.fromkeys([image.stem, image.name.partition(".")[0]])
    for key, extension in itertools.product(keys, extensions):
        with suppress(OSError):
            data = read(image.parent / f"{key}.{extension}", MAX_RECORD_BYTES)
            if isinstance(record := _features({extension: data}), dict):
                if isinstance(name := class_name(record.get(spec.label_key or "label")), str):
                    return name
    return None


def _has_image(record: Record) -> bool:
    return any(name == "image" or named_like_image(f".{name}") for name in record)


def _labels(record: Record, spec: DatasetSpec) -> list[object]:
    key = column_key(spec.label_key or "label")
    return [record[name] for name in record if names_labels(name) or column_key(name) == key]


def _files(file: Place, most: int | None) -> Iterator[tuple[str, str, bytes | None]]:
    """The key, the extension and the content of each member, unless that is past the limit."""
    with unpacked(file) as stream:
        for member in itertools.islice(tar_members(file, stream), most):
            folder, slash, name = member.name.removeprefix("./").rpartition("/")
            if member.isreg() and not is_litter(name):
                stem, _, extension = name.partition(".")
                if member.size <= MAX_RECORD_BYTES:
                    yield folder + slash + stem, extension.lower(), stream.read(member.size)
                elif most:
                    return
                else:
                    yield folder + slash + stem, extension, None


def _groups(file: Place, most: int | None) -> Iterator[tuple[str, list[tuple[str, bytes | None]]]]:
    for key, members in itertools.groupby(_files(file, most), lambda member: member[0]):
        yield key, [(extension, data) for _, extension, data in members]


def _records(file: Place, spec: DatasetSpec, most: int | None = None) -> Rows:
    halves: dict[str, bool] = {}  # whether the key had its image, or else its label
    for key, members in _groups(file, most):
        if len(files := dict(members)) < len(members):
            raise InputError(f"{file} repeats the key {key}, so samples would be lost; {LAYOUT}")
        if isinstance(record := _features(files), dict):
            has_image, labels = _has_image(record), _labels(record, spec)
            if has_image != bool(labels) and halves.setdefault(key, has_image) != has_image:
                raise InputError(f"{file} holds the image and the label of {key} apart; {LAYOUT}")
            is_note = len(files) == 1 and all(isinstance(one, (list, dict)) for one in labels)
            if is_note and not has_image:  # such as LICENSE, or a list of the classes
                continue
        yield f"sample {key}", record


def _features(files: dict[str, bytes | None]) -> Record | BadSample:
    """A sample's only image is the feature `image`, since its extension may vary."""
    features: Record = {}
    images = [extension for extension in files if named_like_image(f".{extension}")]
    for extension, data in files.items():
        if data is None:
            return BadSample(f"is past the limit of {MAX_RECORD_BYTES >> 20} MiB; scale it down")
        if extension != "json":
            features["image" if images == [extension] else extension] = data
            continue
        try:
            fields = json.loads(data)
        except (ValueError, RecursionError):
            return BadSample("has a .json file that is not JSON")
        if isinstance(fields, dict):
            features = fields | features
    if "cls" in features:
        features["label"] = features.pop("cls")
    return features
