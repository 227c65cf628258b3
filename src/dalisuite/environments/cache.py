"""Fill, show and clear what working folders share. It may also hold files that are not ours."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from dalisuite.common.digests import MEMORY
from dalisuite.datasets.builtin import BUILTINS, FILES
from dalisuite.environments.machine import capture
from dalisuite.errors import InputError
from dalisuite.paths import cache_dir

_DIGEST = "[0-9a-f]{12}"
TRIAL_DOWNLOADS = "trial-downloads"
# By folder, the names that dalisuite writes there.
_OURS = {
    "images": rf"(flax|paxml|peers)-(cpu|cuda|own)-{_DIGEST}(\.sif|\.sandbox)?",
    "stacks": rf"(trial-)?(flax|paxml)-(cpu|cuda|own)-{_DIGEST}|{TRIAL_DOWNLOADS}",
    "code": f"(all|flax|paxml)-{_DIGEST}",
    "hosts": _DIGEST,
    "tools": _DIGEST,
    "test-tools": r"[a-z-]+-[\d.]+",
    "packages": "conda|mamba|uv",
    "digests": "[0-9a-f]{64}",
    "weights": rf"[\w.-]+-{_DIGEST}",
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
    capture(["chmod", "-R", "u+rwX", path])
    shutil.rmtree(path)


def lock_of(entry: Path) -> FileLock:
    entry.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(entry.with_name(f".{entry.name}.lock"))


@contextlib.contextmanager
def building(entry: Path) -> Iterator[Path]:
    """An empty folder beside `entry`, for one process at a time. What is left in it goes."""
    scratch = entry.with_name(f".{entry.name}.building")
    with lock_of(entry):
        remove_tree(scratch)
        scratch.mkdir()
        try:
            yield scratch
        finally:
            remove_tree(scratch)


def ensure(
    entry: Path, fill: Callable[[Path], object], is_whole: Callable[[Path], bool] = Path.exists
) -> Path:
    """The folder `entry`, made if need be. It gets its name only once `fill` has succeeded."""
    if not is_whole(entry):
        with building(entry) as scratch:
            if not is_whole(entry):  # or another process made it while this one waited
                fill(scratch)
                discard(entry)
                scratch.rename(entry)
    return entry


def discard(entry: Path) -> None:
    """Renamed first, so that a half-removed entry never passes for a whole one."""
    if os.path.lexists(entry):
        remove_tree(entry.rename(entry.with_name(f".{entry.name}.removing")))


def entries(with_locks: bool = False) -> list[Path]:
    return [
        entry
        for folder, names in _OURS.items()
        for entry in sorted(cache_dir().glob(f"{folder}/*"))
        if re.fullmatch(rf"\.*({names})(\.lock|\.building|\.removing)*", entry.name)
        and (with_locks or entry.suffix != ".lock")
    ]


def size_bytes(path: Path) -> int:
    return sum(file.lstat().st_size for file in [path, *path.rglob("*")])


def clear(only_trials: bool = False) -> None:
    """Remove all that dalisuite wrote, but the environment that runs this command."""
    chosen = [
        entry for entry in entries(True) if not only_trials or re.match(r"\.*trial-", entry.name)
    ]
    for lock in chosen:
        try:
            if lock.match(".*.lock"):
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
