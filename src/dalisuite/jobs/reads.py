"""Note the local files that a process opens. What its job wrote itself is none of its input."""

import importlib.util
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dalisuite.formats import runs
from dalisuite.jobs import notes

_SYSTEM = "/bin /dev /etc /lib /lib64 /opt /proc /run /sbin /sys /usr /var /.singularity.d".split()


@dataclass(frozen=True)
class Reads:
    run: Path
    working: Path
    began: float
    """The time of the job's start."""
    own_folders: Sequence[str] = ()
    """Those of the files that the experiment names."""
    _met: set[tuple[str, bool]] = field(default_factory=set)

    def listen(self) -> None:
        sys.addaudithook(self._on_event)

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            path, mode, flags = arguments
            self.add(path, bool(flags & (os.O_WRONLY | os.O_RDWR)), may_be_absent=bool(mode))
        elif event == "os.rename":
            self.add(arguments[1], is_written=True)

    def add(self, path: Any, is_written: bool = False, **how: bool) -> None:
        # This runs inside the program's own calls, which must fail or succeed as they would.
        with suppress(OSError, TypeError, ValueError):
            name = os.path.abspath(os.fsdecode(path))
            if "__pycache__" in name:
                name = importlib.util.source_from_cache(name)
                is_written = False
            if (name, is_written) not in self._met:
                self._met.add((name, is_written))
                if self.is_local(name):
                    self._note(Path(name), is_written, **how)

    def is_local(self, name: str) -> bool:
        """Whether a file is the user's, and not the image's, dalisuite's or a cache's."""
        ours = [sys.prefix, sys.base_prefix, *(self.working / top for top in runs.OUR_FOLDERS)]
        ours += [self.run, os.environ.get("JAX_COMPILATION_CACHE_DIR") or self.run]
        if _is_under(name, ours) or _is_under(os.path.realpath(name), map(os.path.realpath, ours)):
            return False
        if _is_under(name, [self.working]):
            top, *below = Path(name).relative_to(self.working).parts or [""]
            return not (top.startswith(".") and below)  # the working folder is the job's home
        return _is_under(name, self.own_folders) or not _is_under(name, _SYSTEM)

    def is_new(self, file: Path) -> bool:
        """Python does not see what compiled code writes, such as a checkpoint. Its time tells."""
        return file.exists() and file.stat().st_mtime >= self.began

    def _note(
        self, file: Path, is_written: bool, may_be_absent: bool = False, may_be_folder: bool = False
    ) -> None:
        is_here = file.is_relative_to(self.working)
        name = str(file.relative_to(self.working) if is_here else file)
        if is_written or (self.is_new(file) and file.suffix != ".py"):
            notes.add(self.run, "wrote", name=name)
        elif file.is_file() or (may_be_folder if file.exists() else may_be_absent and is_here):
            notes.add(self.run, "read", name=name, content=runs.content_of(file))


def read_files(run: Path) -> dict[str, str]:
    """By its path from the working folder, the content of each file when it was first read."""
    written = {note["name"] for note in notes.of_kind(run, "wrote")}
    first = {note["name"]: note["content"] for note in reversed(notes.of_kind(run, "read"))}
    made = {name for name in first if first[name] == runs.ABSENT and os.path.exists(name)}
    return {name: first[name] for name in sorted(first.keys() - written - made)}


def _is_under(name: str, folders: Any) -> bool:
    return f"{name}/".startswith(tuple(f"{folder}/" for folder in folders))
