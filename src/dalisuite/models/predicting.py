"""Pack images a few at a time, and have the image read those packs as evaluation does."""

import itertools
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dalisuite.datasets.bad_samples import BadSamples
from dalisuite.datasets.console import note
from dalisuite.datasets.samples import BadSample
from dalisuite.datasets.streaming import Streamed, unlabelled_images
from dalisuite.errors import InputError
from dalisuite.formats.records import encode_record, write_pack
from dalisuite.formats.saved_model import Description, forms_in
from dalisuite.formats.tsv import cell
from dalisuite.models.saved import Model

_COLUMNS = ("source", "predicted", "probability")
_PACK_IMAGES, _PACK_BYTES = 4096, 32 << 20

Labelled = Iterator[tuple[Streamed, int]]


class Prediction(NamedTuple):
    source: str
    label: int
    likeliest: list[int]
    probabilities: list[float]
    loss: float


class Pack(NamedTuple):
    folder: Path
    sources: Sequence[str]
    labels: Sequence[int]


def print_predictions(model: Model, sources: Sequence[str], keys: dict[str, Any], top: int) -> int:
    """Return how many images and sources could not be read. `keys` are those of a data set."""
    classes, faults = model.description.classes, BadSamples()
    images = readable(sources, unlabelled_images, model.description, keys, faults)
    for count, predictions in enumerate(predicted(model, ((each, 0) for each in images), top)):
        rows: list[Any] = [] if count else [_COLUMNS]
        for each in predictions:
            pairs = zip(each.likeliest, each.probabilities, strict=True)
            rows += [(each.source, classes[label], share) for label, share in pairs]
        print(*("\t".join(map(cell, row)) for row in rows), sep="\n", flush=True)
    return len(faults)


def readable(
    sources: Sequence[str],
    read: Any,
    description: Description,
    keys: dict[str, Any],
    faults: BadSamples,
) -> Iterator[Streamed]:
    """The images that `read` streams from each source. At the end it names the `faults`."""
    for source in sources:
        try:
            for each in read(source, forms_in(description.preprocessing), **keys):
                if isinstance(each.image, BadSample):
                    faults.add(each.source, each.image)
                else:
                    yield each
        except (InputError, OSError) as error:
            faults.add("", BadSample(str(error)))
    for line in faults.lines():
        note(f"dalisuite: {line}")
    if faults:
        note(f"dalisuite: {len(faults):,} could not be read, and have no row")


def predicted(model: Model, images: Labelled, top: int) -> Iterator[list[Prediction]]:
    """The predictions for images and their labels, a pack at a time."""
    packs, asked = itertools.tee(_packs(images, model.description, model.workers.scratch))
    questions = ([pack.folder, top] for pack in asked)
    answers = model.workers.answers(model.description.framework, "predict", model.folder, questions)
    for pack, columns in zip(packs, answers, strict=True):
        shutil.rmtree(pack.folder)
        yield list(map(Prediction, pack.sources, pack.labels, *columns))


def _packs(images: Labelled, description: Description, scratch: Path) -> Iterator[Pack]:
    packing = description.preprocessing["packing"]
    shape = [*(packing["size"] or (None, None)), packing["channels"]]
    facts = {"classes": description.classes, "shape": shape, "encoding": packing["encoding"]}
    if not (chunk := _chunk(images)):
        raise InputError("there is no usable image to predict")
    while chunk:
        sources, labels, records = zip(*chunk, strict=True)
        folder = Path(tempfile.mkdtemp(dir=scratch))
        try:
            write_pack(folder, records, samples=len(records), **facts)
        except OSError as error:
            raise InputError(
                f"cannot write to {folder} ({error.strerror}); set TMPDIR to a larger disk"
            ) from None
        yield Pack(folder, sources, labels)
        chunk = _chunk(images)


def _chunk(images: Labelled) -> list[tuple[str, int, bytes]]:
    """The source, label and record of as many images as a pack may hold."""
    chunk, size = [], 0
    for each, label in itertools.islice(images, _PACK_IMAGES):
        assert not isinstance(each.image, BadSample)
        record = encode_record(each.image, label)
        chunk.append((each.source, label, record))
        size += len(record)
        if size >= _PACK_BYTES:
            break
    return chunk
