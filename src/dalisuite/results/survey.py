"""What a data set's held-out splits are like, which says how much a score on them can mean."""

import dataclasses
import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dalisuite.common.files import write_json
from dalisuite.datasets.twins import Twins, find_twins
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
    of_validation: str | None = None
    """Likewise of a validation split that the source declares. Older surveys lack it."""
    validation_in_train: int = 0
    validation_in_test: int = 0
    twins: dict[str, Twins] | None = None
    """By split. Older surveys lack it."""
    format_version: int = _FORMAT_VERSION

    @property
    def commonest_share(self) -> float:
        """The accuracy of always naming the commonest class."""
        return max(self.test_counts) / sum(self.test_counts)

    @property
    def is_unequal(self) -> bool:
        return max(self.test_counts) >= 2 * min(filter(None, self.test_counts))


def write_survey(data: Path) -> None:
    images, labels = Counter[bytes](), Counter[int]()
    for digest, label in _samples(data / "test"):
        images[digest] += 1
        labels[label] += 1
    declared = _validation(data)
    validation = Counter(
        digest for digest, _ in (_samples(data / "validation") if declared else ())
    )
    in_test = sum(count for digest, count in validation.items() if digest in images)
    shared = in_train = 0
    for digest, _ in _samples(data / "train"):
        shared += images.pop(digest, 0)
        in_train += validation.pop(digest, 0)
    counts = [labels[label] for label in range(len(read_manifest(data / "test").classes))]
    held = ["test", *(["validation"] if declared else [])]
    twins = dict(zip(held, find_twins(data / "train", [data / s for s in held]), strict=True))
    survey = Survey(_digests(data), counts, shared, declared, in_train, in_test, twins)
    write_json(data / FILE, dataclasses.asdict(survey))


def read_survey(data: Path) -> Survey | None:
    """None unless there is one of the splits as they are now."""

    def if_current(stored: Any) -> Survey | None:
        survey = Survey(**stored)
        fits = survey.of == _digests(data) and survey.of_validation in (None, _validation(data))
        return survey if fits else None

    return versioned.read_if_whole(data / FILE, _FORMAT_VERSION, if_current)


def covers_all_splits(data: Path) -> bool:
    survey = read_survey(data)
    return bool(survey and survey.twins and survey.of_validation == _validation(data))


def _digests(data: Path) -> list[str]:
    return [_digest(data / split) for split in ("train", "test")]


def _validation(data: Path) -> str | None:
    with suppress(OSError, ValueError, KeyError, TypeError):  # the gates report a damaged one
        return _digest(data / "validation")
    return None


def _digest(folder: Path) -> str:
    """From the manifest alone, since a copy of the results may lack the records."""
    manifest = json.loads((folder / "manifest.json").read_bytes())
    return f"{manifest['sha256']}/{len(manifest['classes'])}"


def _samples(folder: Path) -> Iterator[tuple[bytes, int]]:
    with open_records(folder) as records:
        for _, record in records.cursor():
            image, label = decode_record(record)
            yield hashlib.sha256(bytes(image)).digest()[:16], label
