"""Build a packed split beside its folder, and swap it in once it is whole."""

import ctypes
import errno
import fcntl
import glob
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from dalisuite.common.text import some
from dalisuite.datasets.origins import GROUPS, ORIGINS
from dalisuite.errors import InputError

_PACK = {"data.mdb", "manifest.json", ORIGINS, GROUPS}
_DISPOSABLE = {"lock.mdb", ".snakemake_timestamp", ".DS_Store", "Thumbs.db", "desktop.ini"}


@contextmanager
def staged(outs: Sequence[Path], sources: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield an empty folder for each of `outs`. They take their places if the block ends well."""
    targets = [Path(os.path.realpath(out)) for out in outs]
    for out, target in zip(outs, targets, strict=True):
        _check(out, target, sources)
    missing = {parent for target in targets for parent in target.parents if not parent.exists()}
    try:
        with ExitStack() as stack:
            stages = [stack.enter_context(_stage(target)) for target in targets]
            yield stages
            for out, target, stage in zip(outs, targets, stages, strict=True):
                _check(out, target, sources)  # packing may have taken hours
                for path in (*stage.iterdir(), stage):
                    with _opened(path) as handle:
                        os.fsync(handle)
            for target, stage in zip(targets, stages, strict=True):
                _swap(stage, target)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(
            f"no room to write {outs[0]} ({error.strerror}); packing needs free "
            "space of twice its output. Any earlier output is unchanged"
        ) from None
    finally:
        for parent in sorted(missing, reverse=True):
            with suppress(OSError):  # only an empty folder goes
                parent.rmdir()


def remove_pack(folder: Path) -> None:
    """Remove what packing wrote into a folder, and the folder if it holds nothing else."""
    for name in _PACK:
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def _check(out: Path, target: Path, sources: Sequence[Path]) -> None:
    if any(source.resolve().is_relative_to(target) for source in sources):
        raise InputError(f"{out} holds the source itself; choose another output folder")
    if not target.exists():
        return
    if not target.is_dir():
        raise InputError(f"{out} is a file; choose a new or empty folder for the output")
    if os.path.ismount(target) or target == Path.cwd():
        raise InputError(f"{out} cannot be replaced as a whole; name a new folder inside it")
    found = set(os.listdir(target)) - _DISPOSABLE
    # Only the origins file tells an earlier pack from an LMDB that another program wrote.
    if foreign := found - _PACK if ORIGINS in found else found:
        raise InputError(
            f"{out} holds {some(sorted(foreign))}, which no earlier pack wrote; "
            "choose a new or empty folder for the output"
        )


@contextmanager
def _stage(target: Path) -> Iterator[Path]:
    """A new folder, locked while it is in use. One that nobody locks was left by a kill."""
    prefix = f".{target.name}.packing-"
    for leftover in target.parent.glob(glob.escape(prefix) + "[0-9a-f]" * 8):
        with suppress(OSError), _opened(leftover) as handle:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(leftover)
    stage = target.with_name(prefix + uuid.uuid4().hex[:8])
    stage.mkdir(parents=True)
    try:
        with _opened(stage) as handle:
            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(handle, fcntl.LOCK_EX)
            yield stage
    finally:
        shutil.rmtree(stage, ignore_errors=True)


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    handle = os.open(path, os.O_RDONLY)
    try:
        yield handle
    finally:
        os.close(handle)


def _swap(stage: Path, target: Path) -> None:
    """Afterwards `target` is the new folder, and `stage` is the old one or absent."""
    if not target.exists():
        stage.rename(target)
    elif not _exchange(stage, target):
        aside = stage.with_name(f"{stage.name}.earlier")
        target.rename(aside)
        try:
            stage.rename(target)
        except BaseException:
            aside.rename(target)
            raise
        aside.rename(stage)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two names in one step. Python has no call for it, and NFS has no support."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    at_cwd, exchange = -100, 2
    return bool(renameat2 and renameat2(at_cwd, bytes(first), at_cwd, bytes(second), exchange) == 0)
