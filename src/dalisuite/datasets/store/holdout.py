"""Cut a validation split from a packed one."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from dalisuite.common.files import file_sha256, write_json
from dalisuite.datasets.origins import GROUPS, read_groups, read_origins
from dalisuite.datasets.store.splitting import Fold, cut
from dalisuite.datasets.store.spool import spooling
from dalisuite.datasets.store.staging import staged
from dalisuite.datasets.twins import find_twins
from dalisuite.errors import InputError
from dalisuite.formats.records import HoldOut, decode_record, open_records, read_manifest

_PARTS = ("train", "validation")


def hold_out(packed: Path, share: float | Fold, out: Path) -> None:
    """Write `out/train` and `out/validation`, the latter with `share` of each class."""
    manifest = read_manifest(packed)
    if file_sha256(packed / "data.mdb") != manifest.sha256:
        raise InputError(f"{packed / 'data.mdb'} differs from its manifest; pack the data again")
    if isinstance(share, Fold):
        how = HoldOut(of=manifest.sha256, share=1 / share.folds, fold=share.number)
    else:
        how = HoldOut(of=manifest.sha256, share=share)
    with (
        staged([out / name for name in _PARTS], [packed]) as stages,
        spooling(stages[0], seed=0) as spool,
        open_records(packed) as records,
    ):
        for origin, (_, record) in zip(read_origins(packed), records.cursor(), strict=True):
            image, label = decode_record(record)
            spool.add(origin, manifest.classes[label], image)
        spool.classes, numbers = manifest.classes, read_groups(packed / GROUPS, manifest)
        groups = np.array(numbers) if numbers else None
        parts = cut(spool, groups, share, str(packed))
        for name, stage, positions in zip(_PARTS, stages, parts, strict=True):
            written = spool.write(
                stage,
                packed.resolve().parent.name,
                positions,
                groups,
                manifest.origin | {"hold_out": how},
                shape=manifest.shape,
                encoding=manifest.encoding,
                findings=manifest.findings if name == "train" else [],
            )
        written.origin["twins"] = find_twins(stages[0], stages[1:])[0]
        write_json(stages[1] / "manifest.json", asdict(written))
