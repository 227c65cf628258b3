"""Show and clear what working folders share."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from dalisuite.errors import InputError
from dalisuite.paths import cache_dir

_KINDS = ("images", "hosts", "tools", "test-tools", "data", "packages", "digests")


def remove_tree(path: Path) -> None:
    """Remove a file or a folder, read-only folders of a sandbox included."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    for parent, folders, _ in os.walk(path):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                folder.chmod(0o700)
    shutil.rmtree(path)


def entries() -> list[Path]:
    found = (entry for kind in _KINDS for entry in sorted((cache_dir() / kind).glob("*")))
    return [entry for entry in found if entry.suffix != ".lock"]


def size_bytes(path: Path) -> int:
    files = [Path(parent, name) for parent, _, names in os.walk(path) for name in names]
    return sum(file.lstat().st_size for file in files or [path])


def clear() -> None:
    """Remove everything but the environment that runs this command."""
    from filelock import FileLock, Timeout

    for lock in (cache_dir() / "images").glob(".*.lock"):
        try:
            with FileLock(lock, timeout=0):
                pass
        except Timeout:
            raise InputError(f"{lock.stem[1:]} is being built; try again when that ends") from None
    for entry in entries():
        if entry.resolve() != Path(sys.prefix).resolve():
            # Renamed first, so that a half-removed image never passes for a whole one.
            remove_tree(entry.rename(entry.with_name(f".{entry.name}.removing")))
