"""Pack images a few at a time, and have the image read those packs as evaluation does."""

import dataclasses
import itertools
import json
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dalisuite.common.files import write_json
from dalisuite.datasets.faults import Faults
from dalisuite.datasets.samples import BadSample
from dalisuite.datasets.store.writer import write_lmdb
from dalisuite.datasets.unlabelled import unlabelled_images
from dalisuite.errors import InputError
from dalisuite.formats.records import Manifest, encode_record, record_key
from dalisuite.formats.saved_model import forms_in
from dalisuite.inference.models import Model
from dalisuite.inference.workers import Workers
from dalisuite.results.tsv import cell

_COLUMNS = ("source", "predicted", "probability")
_PACK_IMAGES, _PACK_BYTES = 4096, 32 << 20

Pack = list[tuple[str, bytes]]
"""Each image's source and record."""


def print_predictions(
    model: Model, sources: Sequence[str], keys: dict[str, Any], top: int, workers: Workers
) -> int:
    """Return how many images and sources could not be read. `keys` are those of a data set."""
    faults = Faults()
    try:
        _print_rows(_packs(_readable(model, sources, keys, faults)), model, top, workers)
    finally:
        for line in faults.lines():
            print(f"dalisuite: {line}", file=sys.stderr)
    if faults:
        print(f"dalisuite: {len(faults):,} could not be read, and have no row", file=sys.stderr)
    return len(faults)


def _print_rows(packs: Iterator[Pack], model: Model, top: int, workers: Workers) -> None:
    if not (pack := next(packs, None)):
        raise InputError("there is no readable image to predict")
    with workers.started(model.description.framework, "predict", model.folder, top) as worker:
        for count in itertools.count():
            folder = workers.scratch / f"pack-{count}"
            _write(folder, pack, model)
            _ask(worker, folder)
            following = next(packs, None)  # cleaned while the worker is busy
            guesses = _answer(worker)
            rows = [] if count else [_COLUMNS]
            for (source, _), best in zip(pack, guesses, strict=True):
                rows += [(source, model.description.classes[label], p) for label, p in best]
            print(*("\t".join(map(cell, row)) for row in rows), sep="\n", flush=True)
            shutil.rmtree(folder)
            if not (pack := following):
                break


def _readable(
    model: Model, sources: Sequence[str], keys: dict[str, Any], faults: Faults
) -> Iterator[tuple[str, bytes]]:
    forms = forms_in(model.description.preprocessing)
    for source in sources:
        try:
            for name, image in unlabelled_images(source, forms, **keys):
                if isinstance(image, BadSample):
                    faults.add(name, image)
                else:
                    yield name, encode_record(image, 0)
        except (InputError, OSError) as error:
            faults.add("", BadSample(str(error)))


def _packs(records: Iterator[tuple[str, bytes]]) -> Iterator[Pack]:
    pack, size = [], 0
    for source, record in records:
        pack.append((source, record))
        size += len(record)
        if len(pack) == _PACK_IMAGES or size >= _PACK_BYTES:
            yield pack
            pack, size = [], 0
    if pack:
        yield pack


def _write(folder: Path, pack: Pack, model: Model) -> None:
    try:
        write_lmdb(folder, [[(record_key(n), record) for n, (_, record) in enumerate(pack)]])
    except OSError as error:
        raise InputError(
            f"cannot write to {folder} ({error.strerror}); set TMPDIR to a larger disk"
        ) from None
    packing = model.description.preprocessing["packing"]
    shape = [*(packing["size"] or (None, None)), packing["channels"]]
    size = (folder / "data.mdb").stat().st_size
    manifest = Manifest(len(pack), ["unknown"], shape, packing["encoding"], folder.name, size)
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
