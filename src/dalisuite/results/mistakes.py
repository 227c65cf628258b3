"""What a run saw and got wrong, ready for the report."""

import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dalisuite.common.metrics import Tally
from dalisuite.datasets.origins import read_origins
from dalisuite.errors import InputError
from dalisuite.formats import saved_model
from dalisuite.formats.records import decode_record, open_records, record_key
from dalisuite.results import plots
from dalisuite.results.doubts import has_many_twins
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
    precision: list[float | None]
    """And the share of the images given its name that are of it."""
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
        worst = _worst(test, predictions, manifest["classes"], _view(outcome))
    except (OSError, ValueError, EOFError, InputError, zipfile.BadZipFile):
        return None
    names, labels, predicted = manifest["classes"], predictions["labels"], predictions["predicted"]
    wrong = labels != predicted
    involved = np.bincount(np.concatenate([labels[wrong], predicted[wrong]]), minlength=len(names))
    shown = sorted(np.argsort(-involved, kind="stable")[:_CLASSES_SHOWN])
    confusion = [np.bincount(predicted[labels == c], minlength=len(names))[shown] for c in shown]
    tally = Tally.of(labels, predicted, len(names))
    recall, precision = tally.recall, tally.precision
    recalls = np.array([share for share in recall if share is not None])
    delivered = zip(batch["images"], batch["labels"], strict=True)
    return Mistakes(
        classes=[names[index] for index in shown],
        total_classes=len(names),
        confusion=[row.tolist() for row in confusion],
        recall=[recall[c] for c in shown],
        precision=[precision[c] for c in shown],
        recall_plot=plots.recalls(recalls) if len(names) > len(shown) else None,
        worst=worst,
        batch=[Picture(plots.thumbnail(image), names[label]) for image, label in delivered],
    )


def read_twins(results: Path, outcome: Outcome) -> list[Picture]:
    """Pairs of a held-out image and its twin in training, if the run has that warning."""
    for split in ("test", "validation"):
        if (twins := outcome.twins(split)) and has_many_twins(outcome, split):
            held = results / outcome.run.splits[split]
            with suppress(OSError, InputError):  # a copy of the results may lack the records
                sides = zip(
                    (held, held.parent / "train"), np.transpose(twins["pairs"]), strict=True
                )
                pairs = zip(*(_pictures(folder, ids) for folder, ids in sides), strict=True)
                return [picture for pair in pairs for picture in pair]
    return []


def _pictures(folder: Path, ids: np.ndarray) -> list[Picture]:
    origins = read_origins(folder)
    with open_records(folder) as records:
        images = [decode_record(records.get(record_key(sample)))[0] for sample in ids]
    pairs = zip(images, ids, strict=True)
    return [Picture(plots.thumbnail(image), folder.name, origins[n]) for image, n in pairs]


def _view(outcome: Outcome) -> tuple[int, int] | None:
    """The shorter side and the centre crop of evaluation."""
    with suppress(InputError):
        steps = saved_model.read_description(outcome.folder / saved_model.FOLDER).preprocessing
        return steps["crop"] and (steps["resize"], steps["crop"])
    return None


def _worst(
    test: Path, predictions: dict[str, np.ndarray], names: list[str], view: tuple[int, int] | None
) -> list[Picture]:
    order = np.argsort(predictions["label_probability"], kind="stable")
    order = order[(predictions["labels"] != predictions["predicted"])[order]][:_WORST_SHOWN]
    origins, pictures = read_origins(test), []
    with open_records(test) as records:
        for index in order:
            sample, label, guess = (predictions[k][index] for k in ("ids", "labels", "predicted"))
            image, _ = decode_record(records.get(record_key(sample)))
            caption = f"{names[label]}, taken for {names[guess]}"
            pictures.append(Picture(plots.thumbnail(image, view), caption, origins[sample]))
    return pictures
