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
from dalisuite.common.text import printable
from dalisuite.datasets.store.writer import write_lmdb
from dalisuite.datasets.unlabelled import Unlabelled, unlabelled_images
from dalisuite.errors import InputError
from dalisuite.formats.records import Manifest, encode_record, record_key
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
    faults = 0

    def readable() -> Iterator[Unlabelled]:
        nonlocal faults
        for image in (image for source in sources for image in _images(source, keys, model)):
            if image.problem:
                faults += 1
                fault = f"{image.source} {image.problem}".strip()
                print(f"dalisuite: {printable(fault)}", file=sys.stderr)
            else:
                yield image

    packs = _packs(readable())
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
    if faults:
        print(f"dalisuite: {faults:,} could not be read, and have no row", file=sys.stderr)
    return faults


def _images(source: str, keys: dict[str, Any], model: Model) -> Iterator[Unlabelled]:
    packing = dict(model.description.preprocessing["packing"])
    packing["size"] = packing["size"] and tuple(packing["size"])
    try:
        yield from unlabelled_images([source], **packing, **keys)
    except (InputError, OSError) as error:
        yield Unlabelled("", None, str(error))


def _packs(images: Iterator[Unlabelled]) -> Iterator[Pack]:
    pack, size = [], 0
    for source, image, _ in images:
        assert image is not None
        pack.append((source, encode_record(image, 0)))
        size += len(pack[-1][1])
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
