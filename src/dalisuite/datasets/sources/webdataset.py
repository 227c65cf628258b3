"""WebDataset shards: tars in which the files of a sample follow each other, as 7.jpg and 7.cls."""

import itertools
import json
from collections.abc import Iterator
from contextlib import closing, suppress

from dalisuite.datasets.archives import is_tar, tar_members
from dalisuite.datasets.limits import MAX_RECORD_BYTES
from dalisuite.datasets.names import column_key, named_like_image, names_labels
from dalisuite.datasets.places import Place, is_litter, unpacked
from dalisuite.datasets.samples import BadSample, Source
from dalisuite.datasets.sources.features import Features, Records, open_records
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError


def is_webdataset(file: Place, start: bytes, spec: DatasetSpec) -> bool:
    """Whether one of the first samples has a label beside its image."""
    if not is_tar(start):
        return False
    key = column_key(spec.label_key or "label")
    # Any other tar is read as a folder, whose reader reports its faults.
    with suppress(InputError), closing(_records(file, 16)) as records:
        for _, record in records:
            names = list(record) if isinstance(record, dict) else []
            if any(name == "image" or named_like_image(f".{name}") for name in names):
                if any(names_labels(name) or column_key(name) == key for name in names):
                    return True
    return False


def open_webdataset(file: Place, spec: DatasetSpec) -> list[Source]:
    return open_records(file, lambda: _records(file), spec)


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


def _records(file: Place, most: int | None = None) -> Records:
    for key, members in itertools.groupby(_files(file, most), lambda member: member[0]):
        yield f"sample {key}", _features({extension: data for _, extension, data in members})


def _features(files: dict[str, bytes | None]) -> Features | BadSample:
    """A sample's only image is the feature `image`, since its extension may vary."""
    features: Features = {}
    images = [extension for extension in files if named_like_image(f".{extension}")]
    for extension, data in files.items():
        if data is None:
            return BadSample(f"is past the limit of {MAX_RECORD_BYTES >> 20} MiB; scale it down")
        if extension != "json":
            features["image" if images == [extension] else extension] = [data]
            continue
        try:
            fields = json.loads(data)
        except (ValueError, RecursionError):
            return BadSample("has a .json file that is not JSON")
        if isinstance(fields, dict):
            features = {name: [value] for name, value in fields.items()} | features
    if "cls" in features:
        features["label"] = features.pop("cls")
    return features
