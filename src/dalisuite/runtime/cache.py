"""Show and clear what working folders share. The folder may also hold files that are not ours."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from dalisuite.common.digests import MEMORY
from dalisuite.datasets.builtin import BUILTINS, FILES
from dalisuite.errors import InputError
from dalisuite.paths import cache_dir

_DIGEST = "[0-9a-f]{12}"
TRIAL_DOWNLOADS = "trial-downloads"
# By folder, the names that dalisuite writes there.
_OURS = {
    "images": rf"(flax|paxml|peers)-(cpu|cuda|own)-{_DIGEST}(\.sif|\.sandbox|\.building)?",
    "stacks": rf"(trial-)?(flax|paxml)-(cpu|cuda|own)-{_DIGEST}(\.building)?|{TRIAL_DOWNLOADS}",
    "code": f"(all|flax|paxml)-{_DIGEST}",
    "hosts": _DIGEST,
    "tools": _DIGEST,
    "test-tools": r"[a-z-]+-[\d.]+",
    "packages": "conda|mamba|uv",
    "digests": "[0-9a-f]{64}",
    "weights": rf"[\w.-]+-{_DIGEST}|fetching-\w{{8}}",
    **{f"data/{name}": "|".join(FILES) for name in BUILTINS},
    ".": re.escape(MEMORY) + "(-journal)?",
}


def layers_dir() -> Path:
    return cache_dir().resolve() / "stacks"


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


def lock_of(entry: Path) -> FileLock:
    return FileLock(entry.with_name(f".{entry.name}.lock"))


@contextlib.contextmanager
def building(entry: Path) -> Iterator[Path]:
    """An empty folder beside `entry`, for one process at a time. What is left in it goes."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    scratch = entry.with_name(f".{entry.name}.building")
    with lock_of(entry):
        remove_tree(scratch)
        scratch.mkdir()
        try:
            yield scratch
        finally:
            remove_tree(scratch)


def discard(entry: Path) -> None:
    """Renamed first, so that a half-removed entry never passes for a whole one."""
    remove_tree(entry.rename(entry.with_name(f".{entry.name}.removing")))


def entries() -> list[Path]:
    return [entry for entry in _written() if entry.suffix != ".lock"]


def _written() -> list[Path]:
    return [
        entry
        for folder, names in _OURS.items()
        for entry in sorted((cache_dir() / folder).glob("*"))
        if re.fullmatch(rf"\.*({names})(\.lock|\.removing)*", entry.name)
    ]


def size_bytes(path: Path) -> int:
    files = [Path(parent, name) for parent, _, names in os.walk(path) for name in names]
    return sum(file.lstat().st_size for file in files or [path])


def clear(only_trials: bool = False) -> None:
    """Remove all that dalisuite wrote, but the environment that runs this command."""
    chosen = [e for e in _written() if not only_trials or e.name.lstrip(".").startswith("trial-")]
    for lock in (e for e in chosen if e.match("images/*.lock") or e.match("stacks/*.lock")):
        try:
            with FileLock(lock, timeout=0):
                pass
        except Timeout:
            raise InputError(f"{lock.stem[1:]} is being built; try again when that ends") from None
    for entry in chosen:
        if entry.resolve().with_suffix("") != Path(sys.prefix).resolve():
            discard(entry)
            with contextlib.suppress(OSError):  # unless it holds more
                if entry.parent != cache_dir():
                    entry.parent.rmdir()
