"""Score a saved model on labelled images."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dalisuite.common.files import write_text
from dalisuite.common.metrics import Tally
from dalisuite.common.text import some
from dalisuite.datasets.bad_samples import BadSamples
from dalisuite.datasets.console import note, warn
from dalisuite.datasets.sources.labels import comparable
from dalisuite.datasets.streaming import Streamed, labelled_images
from dalisuite.formats import kinds, overlap, tsv
from dalisuite.formats.findings import Finding, Level, unchecked
from dalisuite.formats.saved_model import WEIGHTS
from dalisuite.models.predicting import Labelled, Prediction, predicted, readable
from dalisuite.models.saved import Model
from dalisuite.reports import writers


def print_evaluation(
    model: Model, sources: Sequence[str], keys: dict[str, Any], out: Path | None, accept: list[str]
) -> bool:
    """Return whether all images were scored, with no fault. `out` gets a row for each image."""
    classes, faults = model.description.classes, BadSamples()
    numbers, unknown = {comparable(name): n for n, name in enumerate(classes)}, Counter[str]()
    digests: list[bytes] = []

    def known(images: Iterator[Streamed]) -> Labelled:
        for each in images:
            if (name := comparable(each.label)) in numbers:
                digests.append(overlap.digest(each.image))
                yield each, numbers[name]
            else:
                unknown[each.label] += 1
        if unknown:
            named = [f"{name} ({count:,})" for name, count in unknown.most_common()]
            warn(
                f"{unknown.total():,} images are left out, since the model has no class "
                f"{some(named, 10)}; it has {some(classes, 10)}"
            )

    keys = {**keys, "accept": accept}
    images = known(readable(sources, labelled_images, model.description, keys, faults))
    predictions = [each for pack in predicted(model, images, top=1) for each in pack]
    print(_tables(predictions, classes), flush=True)
    if out:
        rows = [
            (p.source, classes[p.label], classes[p.likeliest[0]], p.probabilities[0], p.loss)
            for p in sorted(predictions, key=lambda each: -each.loss)
        ]
        write_text(out, tsv.render(["source", "label", "predicted", "probability", "loss"], rows))
    findings = kinds.accepting(_overlap(model, digests), accept)
    for finding in findings:
        note(f"dalisuite: {finding.level.value}: {kinds.sentence(finding)}")
    return not (faults or unknown or any(each.level is Level.FAULT for each in findings))


def _overlap(model: Model, scored: list[bytes]) -> Iterable[Finding]:
    if not (trained_on := overlap.trained_on(model.folder / WEIGHTS)):
        return [unchecked("overlap")]
    count = sum(digest in trained_on for digest in scored)
    return overlap.copies(count, len(scored), "scored", "the model's training data")


def _tables(predictions: Sequence[Prediction], classes: Sequence[str]) -> str:
    labels, likeliest = np.transpose([(each.label, each.likeliest[0]) for each in predictions])
    tally = Tally.of(labels, likeliest, len(classes))
    loss = statistics.fmean(each.loss for each in predictions)
    whole = [(len(predictions), *tally.scores.values(), loss)]
    by_class = zip(classes, tally.held, tally.recall, tally.precision, tally.f1, strict=True)
    return "\n\n".join(
        [
            _aligned(["images", *tally.scores, "loss"], whole),
            _aligned(["class", "images", "recall", "precision", "f1"], by_class),
        ]
    )


def _aligned(columns: list[str], lines: Iterable[Sequence[Any]]) -> str:
    cells = [[tsv.cell(round(v, 6) if isinstance(v, float) else v) for v in line] for line in lines]
    return writers.aligned(columns, [dict(zip(columns, row, strict=True)) for row in cells])
