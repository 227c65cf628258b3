"""What a data set's held-out splits are like, which says how much a score on them can mean."""

import dataclasses
import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dalisuite.common.files import write_json
from dalisuite.formats import records, versioned
from dalisuite.formats.records import Manifest, Twins, decode_record, open_records, read_manifest

FILE = "survey.json"
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Survey:
    of: list[str | None]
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
    from dalisuite.datasets.twins import find_twins  # judging would wait for NumPy and Pillow

    images, labels = Counter[bytes](), Counter[int]()
    for digest, label in _samples(data / "test"):
        images[digest] += 1
        labels[label] += 1
    declared = _digest(data / "validation")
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
    survey = versioned.read_if_whole(data / FILE, _FORMAT_VERSION, versioned.fields_of(Survey))
    if not survey or survey.of != _digests(data):
        return None
    return survey if survey.of_validation in (None, _digest(data / "validation")) else None


def covers_all_splits(data: Path) -> bool:
    survey = read_survey(data)
    return bool(survey and survey.twins and survey.of_validation == _digest(data / "validation"))


def _digests(data: Path) -> list[str | None]:
    return [_digest(data / split) for split in ("train", "test")]


def _digest(folder: Path) -> str | None:
    manifest = manifest_alone(folder)
    return f"{manifest.sha256}/{len(manifest.classes)}" if manifest else None


def manifest_alone(folder: Path) -> Manifest | None:
    """Without `data.mdb`, which a copy of the results may lack."""
    file = folder / "manifest.json"
    return versioned.read_if_whole(file, records.FORMAT_VERSION, records.as_manifest)


def _samples(folder: Path) -> Iterator[tuple[bytes, int]]:
    with open_records(folder) as stored:
        for _, record in stored.cursor():
            image, label = decode_record(record)
            yield hashlib.sha256(bytes(image)).digest()[:16], label
