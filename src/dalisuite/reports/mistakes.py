"""What a run saw and got wrong, ready for the report."""

import io
import zipfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dalisuite.checks.evidence import Evidence
from dalisuite.checks.judging import Judgement
from dalisuite.common.metrics import Tally
from dalisuite.datasets.origins import read_origins
from dalisuite.errors import InputError
from dalisuite.formats import saved_model
from dalisuite.formats.records import as_picture, decode_record, open_records, record_key
from dalisuite.reports.charts import Chart, Line

_CLASSES_SHOWN, _PAIRS_SHOWN, _WORST_SHOWN = 20, 5, 16


@dataclass(frozen=True)
class Picture:
    png: bytes
    caption: str
    sample: int | None = None
    """Its id in its packed split."""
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
    confused: list[tuple[str, str, int]]
    """The commonest mistakes: a true class, the one that it was taken for, and how often."""
    recall_plot: Chart | None
    """Of all classes, where they are too many to show."""
    worst: list[Picture]
    batch: list[Picture]


def read_mistakes(judgement: Judgement) -> Mistakes | None:
    """None unless the run is current and its predictions are there."""
    if judgement.run.keys.is_program or not judgement.is_current:
        return None
    evidence = judgement.evidence
    names, test = evidence.manifests["test"].classes, evidence.results / evidence.run.splits["test"]
    try:
        with np.load(evidence.folder / "predictions.npz") as stored:
            predictions = dict(stored)
        with np.load(evidence.folder / "batch.npz") as stored:
            batch = dict(stored)
        worst = _worst(test, predictions, names, _crop(evidence))
    except (OSError, ValueError, EOFError, InputError, zipfile.BadZipFile):
        return None
    labels, predicted = predictions["labels"], predictions["predicted"]
    wrong = labels != predicted
    involved = np.bincount(np.concatenate([labels[wrong], predicted[wrong]]), minlength=len(names))
    shown = sorted(np.argsort(-involved, kind="stable")[:_CLASSES_SHOWN])
    confusion = [np.bincount(predicted[labels == c], minlength=len(names))[shown] for c in shown]
    pairs = Counter(zip(labels[wrong], predicted[wrong], strict=True)).most_common(_PAIRS_SHOWN)
    tally = Tally.of(labels, predicted, len(names))
    recall, precision = tally.recall, tally.precision
    delivered = zip(batch["images"], batch["labels"], strict=True)
    return Mistakes(
        classes=[names[index] for index in shown],
        total_classes=len(names),
        confusion=[row.tolist() for row in confusion],
        recall=[recall[c] for c in shown],
        precision=[precision[c] for c in shown],
        confused=[(names[label], names[guess], count) for (label, guess), count in pairs],
        recall_plot=_recalls(recall) if len(names) > len(shown) else None,
        worst=worst,
        batch=[Picture(_thumbnail(image), names[label]) for image, label in delivered],
    )


def _recalls(recall: list[float | None]) -> Chart:
    ranked = sorted(share for share in recall if share is not None)
    return Chart("recall", [Line("series-1", list(enumerate(ranked)))], ("worst class", "best"))


def read_twins(judgement: Judgement) -> list[tuple[Picture, Picture]]:
    """Pairs of a held-out image and its twin in training, if the run has that finding."""
    evidence = judgement.evidence
    splits = [str(each.facts["split"]) for each in judgement.findings if each.kind == "twins"]
    if splits and (twins := evidence.twins(splits[0])):
        held = evidence.results / evidence.run.splits[splits[0]]
        ours, theirs = np.transpose(twins["pairs"])
        with suppress(OSError, InputError):  # a copy of the results may lack the records
            sides = _pictures(held, ours), _pictures(held.parent / "train", theirs)
            return list(zip(*sides, strict=True))
    return []


def _pictures(
    folder: Path, ids: NDArray[np.int64], crop: tuple[int, int] | None = None
) -> list[Picture]:
    origins = read_origins(folder)
    with open_records(folder) as records:
        images = [decode_record(records.get(record_key(sample)))[0] for sample in ids]
    pairs = zip(images, ids, strict=True)
    return [Picture(_thumbnail(image, crop), folder.name, n, origins[n]) for image, n in pairs]


def _crop(evidence: Evidence) -> tuple[int, int] | None:
    """The shorter side and the centre crop of evaluation."""
    with suppress(InputError):
        steps = saved_model.read_description(evidence.folder / saved_model.FOLDER).preprocessing
        return steps["crop"] and (steps["resize"], steps["crop"])
    return None


def _worst(
    test: Path,
    predictions: dict[str, NDArray[np.int64]],
    names: list[str],
    crop: tuple[int, int] | None,
) -> list[Picture]:
    order = np.argsort(predictions["label_probability"], kind="stable")
    order = order[(predictions["labels"] != predictions["predicted"])[order]][:_WORST_SHOWN]
    ids, labels, guesses = (predictions[key][order] for key in ("ids", "labels", "predicted"))
    return [
        replace(picture, caption=f"{names[label]}, taken for {names[guess]}")
        for picture, label, guess in zip(_pictures(test, ids, crop), labels, guesses, strict=True)
    ]


def _thumbnail(stored: bytes | NDArray[np.uint8], crop: tuple[int, int] | None = None) -> bytes:
    """`crop` is a shorter side to resize to, and a centre crop of that."""
    image = as_picture(stored)
    if crop:
        half, (x, y) = min(image.size) * crop[1] / crop[0] / 2, np.divide(image.size, 2)
        box = (x - half, y - half, x + half, y + half)
        image = image.resize((crop[1], crop[1]), Image.Resampling.BILINEAR, box)
    image.thumbnail((96, 96))
    stream = io.BytesIO()
    image.save(stream, "png")
    return stream.getvalue()
