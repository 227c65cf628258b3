"""Whether a packed split is what the config's sources would give now."""

from pathlib import Path

from dalisuite.common.digests import remembered_sha256
from dalisuite.errors import InputError
from dalisuite.formats.records import read_manifest


def fault(folder: Path, source: str) -> str | None:
    """What is wrong with the split in `folder`, given the fingerprint of its sources."""
    try:
        manifest = read_manifest(folder)
        if manifest.origin.get("fingerprint") != source:
            return "its sources or its keys have changed"
        if remembered_sha256(folder / "data.mdb") != manifest.sha256:
            return f"{folder / 'data.mdb'} differs from its manifest"
        if folder.parent.name.startswith("hold-out-") and "hold_out" in manifest.origin:
            if (
                manifest.origin["hold_out"]["of"]
                != read_manifest(folder.parents[1] / "train").sha256
            ):
                return "it was cut from other training data"
    except InputError as error:
        return str(error)
    return None
