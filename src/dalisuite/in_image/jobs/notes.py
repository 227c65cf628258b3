"""What a job's processes note as they go. Each has a file of its own, which a kill leaves whole."""

import functools
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

FOLDER = ".notes"


def add(run: Path, kind: str, **fields: Any) -> None:
    _file(run, kind, os.getpid()).write(json.dumps({"time": time.time(), **fields}) + "\n")


@functools.cache
def _file(run: Path, kind: str, pid: int) -> TextIO:
    """It stays open, since a program waits while each file that it opens is noted."""
    return open(run / FOLDER / f"{kind}-{os.uname().nodename}-{pid}", "a", buffering=1)


def of_kind(run: Path, kind: str) -> list[dict[str, Any]]:
    """Those of all processes, oldest first."""
    found = (note for file in run.glob(f"{FOLDER}/{kind}-*") for note in _read(file))
    return sorted(found, key=lambda note: note.pop("time"))


def _read(file: Path) -> Iterator[dict[str, Any]]:
    with open(file) as lines, suppress(ValueError):  # a full disk may cut the last one
        yield from map(json.loads, lines)
