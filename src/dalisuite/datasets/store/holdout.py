"""Cut a validation split from a packed one."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dalisuite.common.files import file_sha256, write_json
from dalisuite.datasets.origins import read_groups, read_origins
from dalisuite.datasets.store.order import cut, dealt
from dalisuite.datasets.store.spool import spooling
from dalisuite.datasets.store.staging import staged
from dalisuite.datasets.store.writer import write_split
from dalisuite.datasets.twins import find_twins
from dalisuite.errors import InputError
from dalisuite.formats.records import decode_record, open_records, read_manifest


class Fold(NamedTuple):
    number: int
    """From 1."""
    folds: int


def hold_out(packed: Path, share: float | Fold, out: Path, seed: int = 0) -> None:
    """Write `out/train` and `out/validation`, the latter with `share` of each class."""
    fold, share = (share, 1 / share.folds) if isinstance(share, Fold) else (None, share)
    if not (0 < share < 1 and 0 <= seed < 2**32):
        raise InputError("the share must lie between 0 and 1, and the seed between 0 and 2^32")
    manifest = read_manifest(packed)
    if file_sha256(packed / "data.mdb") != manifest.sha256:
        raise InputError(f"{packed / 'data.mdb'} differs from its manifest; pack the data again")
    names, listed = ("train", "validation"), read_groups(packed)
    groups = np.array(listed) if listed else None
    with (
        staged([out / name for name in names], [str(packed.resolve())]) as stages,
        spooling(stages[0], seed) as spool,
    ):
        with open_records(packed) as records:
            for origin, (_, record) in zip(read_origins(packed), records.cursor(), strict=True):
                image, label = decode_record(record)
                spool.add(origin, manifest.classes[label], image)
        digests, labels = spool.digests, spool.labels(manifest.classes)
        parts = (
            _fold(digests, labels, groups, fold) if fold else cut(digests, labels, groups, share)
        )
        if not all(map(len, parts)):
            unit = "image" if groups is None else "group"
            raise InputError(
                f"{packed} has too few {unit}s for {fold.folds} folds; ask for fewer"
                if fold
                else f"{packed} has one {unit} per class, so none can be held out"
            )
        for name, stage, positions in zip(names, stages, parts, strict=True):
            how = {"of": manifest.sha256, "share": share, "seed": seed, "part": name}
            written = write_split(
                stage,
                packed.resolve().parent.name,
                spool,
                positions,
                seed,
                manifest.classes,
                groups,
                shape=manifest.shape,
                encoding=manifest.encoding,
                origin={
                    **manifest.origin,
                    "hold_out": how | ({"fold": fold.number} if fold else {}),
                },
                warnings=manifest.warnings if name == "train" else [],
            )
        written.origin["twins"] = find_twins(stages[0], stages[1:])[0]
        write_json(stages[1] / "manifest.json", dataclasses.asdict(written))


def _fold(
    digests: np.ndarray, labels: np.ndarray, groups: np.ndarray | None, fold: Fold
) -> tuple[np.ndarray, np.ndarray]:
    """Without groups, the copies of an image are one."""
    shares = [1 / fold.folds] * fold.folds
    held = dealt(digests, labels, digests if groups is None else groups, shares) == fold.number - 1
    return np.flatnonzero(~held), np.flatnonzero(held)
