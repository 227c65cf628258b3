"""Which local files a job read. What it wrote itself is none of its input."""

import importlib.util
import os
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from dalisuite.formats import runs
from dalisuite.formats.findings import Finding, unchecked
from dalisuite.in_image.jobs import notes

_SYSTEM = "/bin /dev /etc /lib /lib64 /opt /proc /run /sbin /sys /usr /var /.singularity.d".split()
_CHANGED = "changed while the job ran"
_CLOCK_SKEW_S = 60
"""Of a file server. A later date is none of today's work: a zip from another time zone gives it."""


class LocalFiles:
    """The user's files: not the image's, dalisuite's or a cache's."""

    def __init__(self, run: Path, working: Path, own_folders: Sequence[str] = ()) -> None:
        """`own_folders` are those of the files that the experiment names."""
        self.run, self.working, self.own_folders = run, working, own_folders
        ours = [sys.prefix, sys.base_prefix, *(f"{working}/{top}" for top in runs.OUR_FOLDERS)]
        ours.append(os.environ.get("JAX_COMPILATION_CACHE_DIR") or sys.prefix)
        ours.append(str(run))
        self._ours = [*ours, *map(os.path.realpath, ours)]
        self._folders: dict[str, bool] = {}
        self._met: set[tuple[str, int]] = set()
        self._began = time.time()

    def is_local(self, name: str) -> bool:
        folder = os.path.dirname(name)
        if folder not in self._folders:
            self._folders[folder] = self._holds_local(folder)
        return self._folders[folder]

    def _holds_local(self, folder: str) -> bool:
        if _is_under(folder, self._ours) or _is_under(os.path.realpath(folder), self._ours):
            return False
        if _is_under(folder, [self.working]):
            return not folder.startswith(f"{self.working}/.")  # it is also the job's home
        if _is_under(folder, self.own_folders):
            return True
        with suppress(OSError):  # an image of the user's own keeps files in any place
            if os.stat(folder).st_dev == os.stat("/").st_dev != self.working.stat().st_dev:
                return False
        return not _is_under(folder, _SYSTEM)

    def note_open(self, name: str, flags: int) -> None:
        """The opener waits for this, so it hashes nothing."""
        if flags & os.O_DIRECTORY:
            name += "/"
        elif "/__pycache__/" in name:  # Python may never open the source itself
            with suppress(ValueError):
                name, flags = importlib.util.source_from_cache(name), os.O_RDONLY
        elif name.endswith("/data.mdb"):
            notes.add(self.run, "records", folder=os.path.realpath(os.path.dirname(name)))
        if not self.is_local(name) or (name, flags) in self._met:
            return
        self._met.add((name, flags))
        stamp = _stamp(name)
        if use := self._use(name, flags, stamp):
            name = name.removeprefix(f"{self.working}/") or "./"
            notes.add(self.run, "opened", name=name, use=use, stamp=stamp)

    def _use(self, name: str, flags: int, stamp: list[float] | None) -> str | None:
        """With `either`, it is output if it changes. SQLite asks for writing even to read."""
        if flags & (os.O_WRONLY | os.O_TRUNC) or (stamp is None and flags & os.O_CREAT):
            return "output"
        if stamp is None:
            return "either" if _is_under(name, [self.working]) else None
        is_new = self._began <= stamp[0] <= time.time() + _CLOCK_SKEW_S
        if is_new and not name.endswith(".py"):
            return "output"  # of a job beside this one, or in a folder that was renamed
        if flags & (os.O_RDWR | os.O_DIRECTORY):
            return "either"
        return "input" if os.path.isfile(name) else None

    def note_miss(self, why: str) -> None:
        with suppress(FileNotFoundError):  # only the first process is sure to have the folder
            notes.add(self.run, "missed", why=why)


def read_files(run: Path) -> dict[str, bool]:
    """By its path from the working folder, whether each file has changed since it was first opened.

    A name that ends in a slash is a folder that was listed.
    """
    opened = notes.of_kind(run, "opened")
    stamps = {note["name"]: note["stamp"] for note in reversed(opened)}
    changed = {name for name in stamps if _stamp(name) != stamps[name]}
    names = set(stamps)
    for note in opened:
        if note["use"] == "output" or (note["use"] == "either" and note["name"] in changed):
            names.discard(note["name"])
    files = {name for name in names if not name.endswith("/")}
    return {name: name in changed for name in sorted(files | _data_folders(names - files, files))}


def read_contents(run: Path) -> dict[str, str]:
    """The content of each of `read_files`, as it was when the job read it."""
    return {
        name: _CHANGED if has_changed else runs.content_of(Path(name))
        for name, has_changed in read_files(run).items()
    }


def opened_packs(run: Path) -> set[str]:
    """The real folder of each LMDB, by whatever reader."""
    return {note["folder"] for note in notes.of_kind(run, "records")}


def unseen(run: Path) -> list[Finding]:
    return [unchecked("stale", **note) for note in notes.of_kind(run, "missed")[:1]]


def _data_folders(listed: set[str], files: set[str]) -> set[str]:
    """Python lists the folders of modules too, and there a new file changes nothing."""
    holding = {os.path.dirname(name) for name in files if not name.endswith(".py")}
    above = {f"{folder}/" for name in holding for folder in (name, *Path(name).parents)}
    above -= {f"{folder}/" for folder in (".", *Path.cwd().parents)}
    roots = tuple(folder for folder in listed & above if not any(Path(folder).glob("*.py")))
    return {folder for folder in listed if folder.startswith(roots)}


def _stamp(name: str) -> list[float] | None:
    with suppress(OSError):
        status = os.stat(name)
        return [status.st_mtime, status.st_size]
    return None


def _is_under(name: str, folders: Iterable[str | Path]) -> bool:
    return f"{name}/".startswith(tuple(f"{folder}/" for folder in folders))
