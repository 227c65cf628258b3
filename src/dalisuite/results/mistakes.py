"""What a run saw and got wrong, ready for the report."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dalisuite.datasets.origins import read_origins
from dalisuite.errors import InputError
from dalisuite.formats.records import decode_record, open_records, record_key
from dalisuite.results import plots
from dalisuite.results.outcome import Outcome

_CLASSES_SHOWN, _WORST_SHOWN = 20, 16


@dataclass(frozen=True)
class Picture:
    png: bytes
    caption: str
    source: str = ""


@dataclass(frozen=True)
class Mistakes:
    classes: list[str]
    """All of them, or those in the most mistakes."""
    total_classes: int
    confusion: list[list[int]]
    recall: list[float | None]
    """Of each class shown: the share of its test images that the model named rightly."""
    recall_plot: bytes | None
    """Of all classes, where they are too many to show."""
    worst: list[Picture]
    batch: list[Picture]


def read_mistakes(results: Path, outcome: Outcome) -> Mistakes | None:
    """None unless the run finished and the data that it used is still here."""
    manifest, test = outcome.manifests["test"], results / outcome.run.splits["test"]
    if not (outcome.record and manifest):
        return None
    if outcome.record["hashes"]["data"]["test"] != manifest["sha256"]:
        return None
    try:
        with np.load(outcome.folder / "predictions.npz") as stored:
            predictions = dict(stored)
        with np.load(outcome.folder / "batch.npz") as stored:
            batch = dict(stored)
        worst = _worst(test, predictions, manifest["classes"])
    except (OSError, ValueError, EOFError, InputError, zipfile.BadZipFile):
        return None
    names, labels, predicted = manifest["classes"], predictions["labels"], predictions["predicted"]
    wrong = labels != predicted
    involved = np.bincount(np.concatenate([labels[wrong], predicted[wrong]]), minlength=len(names))
    shown = sorted(np.argsort(-involved, kind="stable")[:_CLASSES_SHOWN])
    confusion = [np.bincount(predicted[labels == c], minlength=len(names))[shown] for c in shown]
    held, right = (np.bincount(some, minlength=len(names)) for some in (labels, labels[~wrong]))
    recalls = right[held > 0] / held[held > 0]
    delivered = zip(batch["images"], batch["labels"], strict=True)
    return Mistakes(
        classes=[names[index] for index in shown],
        total_classes=len(names),
        confusion=[row.tolist() for row in confusion],
        recall=[right[c] / held[c] if held[c] else None for c in shown],
        recall_plot=plots.recalls(recalls) if len(names) > len(shown) else None,
        worst=worst,
        batch=[Picture(plots.thumbnail(image), names[label]) for image, label in delivered],
    )


def _worst(test: Path, predictions: dict[str, np.ndarray], names: list[str]) -> list[Picture]:
    order = np.argsort(predictions["label_probability"], kind="stable")
    order = order[(predictions["labels"] != predictions["predicted"])[order]][:_WORST_SHOWN]
    origins, pictures = read_origins(test), []
    with open_records(test) as records:
        for index in order:
            sample, label, guess = (predictions[k][index] for k in ("ids", "labels", "predicted"))
            image, _ = decode_record(records.get(record_key(sample)))
            caption = f"{names[label]}, taken for {names[guess]}"
            pictures.append(Picture(plots.thumbnail(image), caption, origins[sample]))
    return pictures
