"""Cut a validation split from a packed one."""

from pathlib import Path

from dalisuite.common.files import file_sha256
from dalisuite.datasets.origins import read_origins
from dalisuite.datasets.store.order import stratified
from dalisuite.datasets.store.spool import spooling
from dalisuite.datasets.store.staging import staged
from dalisuite.datasets.store.writer import write_split
from dalisuite.errors import InputError
from dalisuite.formats.records import decode_record, open_records, read_manifest


def hold_out(packed: Path, share: float, out: Path, seed: int = 0) -> None:
    """Write `out/train` and `out/validation`, the latter with `share` of each class."""
    if not (0 < share < 1 and 0 <= seed < 2**32):
        raise InputError("the share must lie between 0 and 1, and the seed between 0 and 2^32")
    manifest = read_manifest(packed)
    if file_sha256(packed / "data.mdb") != manifest.sha256:
        raise InputError(f"{packed / 'data.mdb'} differs from its manifest; pack the data again")
    names = ("train", "validation")
    with (
        staged([out / name for name in names], [str(packed.resolve())]) as stages,
        spooling(stages[0], seed) as spool,
    ):
        with open_records(packed) as records:
            for origin, (_, record) in zip(read_origins(packed), records.cursor(), strict=True):
                image, label = decode_record(record)
                spool.add(origin, manifest.classes[label], image)
        parts = stratified(spool.digests, spool.labels(manifest.classes), share)
        if not len(parts[1]):
            raise InputError(f"{packed} has one image per class, so none can be held out")
        for name, stage, positions in zip(names, stages, parts, strict=True):
            cut = {"of": manifest.sha256, "share": share, "seed": seed, "part": name}
            write_split(
                stage,
                packed.resolve().parent.name,
                spool,
                positions,
                seed,
                manifest.classes,
                shape=manifest.shape,
                encoding=manifest.encoding,
                origin={**manifest.origin, "hold_out": cut},
                warnings=manifest.warnings if name == "train" else [],
            )
