"""Score a saved model on labelled images."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dalisuite.common.files import write_text
from dalisuite.common.metrics import Tally
from dalisuite.common.text import printable, some
from dalisuite.datasets.console import warn
from dalisuite.datasets.sources.selection import comparable
from dalisuite.datasets.unlabelled import Streamed, labelled_images
from dalisuite.errors import InputError
from dalisuite.formats.saved_model import forms_in
from dalisuite.inference.models import Model
from dalisuite.inference.predicting import Guess, guessed, readable, reporting_faults
from dalisuite.inference.workers import Workers
from dalisuite.results import exports, tsv


def print_evaluation(
    model: Model, sources: Sequence[str], keys: dict[str, Any], out: Path | None, workers: Workers
) -> int:
    """Return how many images and sources were left out. `out` gets a row for each image."""
    forms, classes = forms_in(model.description.preprocessing), model.description.classes
    numbers, unknown = {comparable(name): n for n, name in enumerate(classes)}, Counter[str]()

    def strangers() -> str:
        named = [f"{name} ({count:,})" for name, count in unknown.most_common()]
        return f"the model has no class {some(named, 10)}; it has {some(classes, 10)}"

    def known(images: Iterator[Streamed]) -> Iterator[tuple[Streamed, int]]:
        has_any = False
        for each in images:
            if (name := comparable(each.label)) in numbers:
                has_any = True
                yield each, numbers[name]
            else:
                unknown[each.label] += 1
        if unknown and not has_any:
            raise InputError(strangers())

    with reporting_faults() as faults:
        images = readable(sources, lambda each: labelled_images(each, forms, **keys), faults)
        guesses = [each for pack in guessed(model, known(images), 1, workers) for each in pack]
        print(_tables(guesses, classes), flush=True)
    if unknown:
        warn(printable(f"{unknown.total():,} images are left out, since {strangers()}"))
    if out:
        rows = [
            (g.source, classes[g.label], classes[g.likeliest[0]], g.probabilities[0], g.loss)
            for g in sorted(guesses, key=lambda guess: -guess.loss)
        ]
        write_text(out, tsv.render(["source", "label", "predicted", "probability", "loss"], rows))
    return len(faults) + unknown.total()


def _tables(guesses: Sequence[Guess], classes: Sequence[str]) -> str:
    labels, predicted = np.transpose([(each.label, each.likeliest[0]) for each in guesses])
    tally, loss = (
        Tally.of(labels, predicted, len(classes)),
        statistics.fmean(g.loss for g in guesses),
    )
    whole = {"images": [len(guesses)]} | {name: [score] for name, score in tally.scores.items()}
    by_class = {"class": classes, "images": tally.held.tolist(), "recall": tally.recall}
    by_class |= {"precision": tally.precision, "f1": tally.f1}
    return f"{_aligned(whole | {'loss': [loss]})}\n\n{_aligned(by_class)}"


def _aligned(columns: dict[str, Any]) -> str:
    lines = zip(*columns.values(), strict=True)
    cells = [[tsv.cell(round(v, 6) if isinstance(v, float) else v) for v in line] for line in lines]
    return exports.aligned(list(columns), [dict(zip(columns, row, strict=True)) for row in cells])
