"""Write one split: `data.mdb`, the origins and the manifest."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from dalisuite.common.files import file_sha256, write_json
from dalisuite.datasets.console import progress
from dalisuite.datasets.origins import GROUPS, ORIGINS
from dalisuite.datasets.store.order import shuffled
from dalisuite.datasets.store.spool import Spool
from dalisuite.formats.records import Manifest, record_key, write_lmdb

_TRANSACTION_BYTES = 4 * 2**20


def write_split(
    folder: Path,
    name: str,
    spool: Spool,
    positions: np.ndarray,
    seed: int,
    classes: list[str],
    groups: np.ndarray | None = None,
    **facts: Any,
) -> Manifest:
    """Shuffle the spool's samples at `positions` into `folder`.

    `name` heads the progress, `groups` covers the spool, and `facts` go into the manifest.
    """
    labels = spool.labels(classes)
    order = shuffled(positions, spool.digests, labels, seed)
    entries = spool.read(order, labels)
    with open(folder / ORIGINS, "wb") as origins:
        write_lmdb(folder, _batches(progress(entries, name, "wrote", lambda: len(order)), origins))
    if groups is not None:
        np.savetxt(folder / GROUPS, groups[order], "%d")
        facts["origin"] = {**facts["origin"], "groups": len(np.unique(groups[order]))}
    data = folder / "data.mdb"
    manifest = Manifest(
        samples=len(order),
        classes=classes,
        sha256=file_sha256(data),
        size_bytes=data.stat().st_size,
        **facts,
    )
    write_json(folder / "manifest.json", dataclasses.asdict(manifest))
    return manifest


def _batches(
    entries: Iterable[tuple[bytes, bytes]], origins: IO[bytes]
) -> Iterator[list[tuple[bytes, bytes]]]:
    batch, size = [], 0
    for sample_id, (origin, record) in enumerate(entries):
        origins.write(origin)
        batch.append((record_key(sample_id), record))
        size += len(record) + 128
        if size >= _TRANSACTION_BYTES:
            yield batch
            batch, size = [], 0
    yield batch
