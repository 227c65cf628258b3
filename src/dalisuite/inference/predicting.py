"""Pack images a few at a time, and have the image read those packs as evaluation does."""

import dataclasses
import itertools
import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from dalisuite.common.files import write_json
from dalisuite.datasets.faults import Faults
from dalisuite.datasets.samples import BadSample
from dalisuite.datasets.unlabelled import Streamed, unlabelled_images
from dalisuite.errors import InputError
from dalisuite.formats.records import Manifest, encode_record, record_key, write_lmdb
from dalisuite.formats.saved_model import forms_in
from dalisuite.inference.models import Model
from dalisuite.inference.workers import Workers
from dalisuite.results.tsv import cell

_COLUMNS = ("source", "predicted", "probability")
_PACK_IMAGES, _PACK_BYTES = 4096, 32 << 20

Pack = list[tuple[str, int, bytes]]
"""Each image's source, label and record."""


class Guess(NamedTuple):
    source: str
    label: int
    likeliest: list[int]
    probabilities: list[float]
    loss: float


def print_predictions(
    model: Model, sources: Sequence[str], keys: dict[str, Any], top: int, workers: Workers
) -> int:
    """Return how many images and sources could not be read. `keys` are those of a data set."""
    forms, classes = forms_in(model.description.preprocessing), model.description.classes
    with reporting_faults() as faults:
        images = readable(sources, lambda each: unlabelled_images(each, forms, **keys), faults)
        labelled = ((each, 0) for each in images)
        for count, guesses in enumerate(guessed(model, labelled, top, workers)):
            rows: list[Any] = [] if count else [_COLUMNS]
            for each in guesses:
                pairs = zip(each.likeliest, each.probabilities, strict=True)
                rows += [(each.source, classes[label], share) for label, share in pairs]
            print(*("\t".join(map(cell, row)) for row in rows), sep="\n", flush=True)
    return len(faults)


@contextmanager
def reporting_faults() -> Iterator[Faults]:
    faults = Faults()
    try:
        yield faults
    finally:
        for line in faults.lines():
            print(f"dalisuite: {line}", file=sys.stderr)
    if faults:
        print(f"dalisuite: {len(faults):,} could not be read, and have no row", file=sys.stderr)


def readable(
    sources: Sequence[str], read: Callable[[str], Iterator[Streamed]], faults: Faults
) -> Iterator[Streamed]:
    for source in sources:
        try:
            for each in read(source):
                if isinstance(each.image, BadSample):
                    faults.add(each.source, each.image)
                else:
                    yield each
        except (InputError, OSError) as error:
            faults.add("", BadSample(str(error)))


def guessed(
    model: Model, images: Iterator[tuple[Streamed, int]], top: int, workers: Workers
) -> Iterator[list[Guess]]:
    """The guesses for images and their labels, a pack at a time."""
    packs = _packs(images)
    if not (pack := next(packs, None)):
        raise InputError("there is no readable image to predict")
    with workers.started(model.description.framework, "predict", model.folder, top) as worker:
        for count in itertools.count():
            folder = workers.scratch / f"pack-{count}"
            _write(folder, pack, model)
            _ask(worker, folder)
            following = next(packs, None)  # cleaned while the worker is busy
            answers = zip(pack, _answer(worker), strict=True)
            yield [Guess(source, label, *found) for (source, label, _), found in answers]
            shutil.rmtree(folder)
            if not (pack := following):
                break


def _packs(images: Iterator[tuple[Streamed, int]]) -> Iterator[Pack]:
    pack, size = [], 0
    for each, label in images:
        assert not isinstance(each.image, BadSample)
        pack.append((each.source, label, record := encode_record(each.image, label)))
        size += len(record)
        if len(pack) == _PACK_IMAGES or size >= _PACK_BYTES:
            yield pack
            pack, size = [], 0
    if pack:
        yield pack


def _write(folder: Path, pack: Pack, model: Model) -> None:
    try:
        write_lmdb(folder, [[(record_key(n), record) for n, (*_, record) in enumerate(pack)]])
    except OSError as error:
        raise InputError(
            f"cannot write to {folder} ({error.strerror}); set TMPDIR to a larger disk"
        ) from None
    packing = model.description.preprocessing["packing"]
    shape = [*(packing["size"] or (None, None)), packing["channels"]]
    size = (folder / "data.mdb").stat().st_size
    manifest = Manifest(
        len(pack), model.description.classes, shape, packing["encoding"], folder.name, size
    )
    write_json(folder / "manifest.json", dataclasses.asdict(manifest))


def _ask(worker: subprocess.Popen[str], folder: Path) -> None:
    try:
        print(folder.name, file=worker.stdin, flush=True)
    except BrokenPipeError:
        raise EOFError from None


def _answer(worker: subprocess.Popen[str]) -> Any:
    assert worker.stdout
    if not (line := worker.stdout.readline()).endswith("\n"):
        raise EOFError
    return json.loads(line)
