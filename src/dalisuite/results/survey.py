"""What a data set's test split is like, which says how much a score on it can mean."""

import dataclasses
import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dalisuite.common.files import write_json
from dalisuite.formats import versioned
from dalisuite.formats.records import decode_record, open_records, read_manifest

FILE = "survey.json"
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Survey:
    of: list[str]
    """The SHA-256 and the number of classes of the training and the test split."""
    test_counts: list[int]
    """By label."""
    in_both_splits: int
    """Test images that are also in training."""
    format_version: int = _FORMAT_VERSION

    @property
    def commonest_share(self) -> float:
        """The accuracy of always naming the commonest class."""
        return max(self.test_counts) / sum(self.test_counts)


def write_survey(data: Path) -> None:
    images, labels = Counter[bytes](), Counter[int]()
    for digest, label in _samples(data / "test"):
        images[digest] += 1
        labels[label] += 1
    shared = sum(images.pop(digest, 0) for digest, _ in _samples(data / "train"))
    counts = [labels[label] for label in range(len(read_manifest(data / "test").classes))]
    write_json(data / FILE, dataclasses.asdict(Survey(_digests(data), counts, shared)))


def read_survey(data: Path) -> Survey | None:
    """None unless there is one of the splits as they are now."""

    def if_current(stored: Any) -> Survey | None:
        return Survey(**stored) if stored["of"] == _digests(data) else None

    return versioned.read_if_whole(data / FILE, _FORMAT_VERSION, if_current)


def _digests(data: Path) -> list[str]:
    """From the manifests alone, since a copy of the results may lack the records."""
    paths = (data / split / "manifest.json" for split in ("train", "test"))
    manifests = [json.loads(path.read_bytes()) for path in paths]
    return [f"{manifest['sha256']}/{len(manifest['classes'])}" for manifest in manifests]


def _samples(folder: Path) -> Iterator[tuple[bytes, int]]:
    with open_records(folder) as records:
        for _, record in records.cursor():
            image, label = decode_record(record)
            yield hashlib.sha256(bytes(image)).digest()[:16], label
