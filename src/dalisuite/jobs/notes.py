"""What a job's processes note as they go. Each has a file of its own, which a kill leaves whole."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

FOLDER = ".notes"


def add(run: Path, kind: str, **fields: Any) -> None:
    line = json.dumps({"time": time.time(), **fields}) + "\n"
    with open(run / FOLDER / f"{kind}-{os.uname().nodename}-{os.getpid()}", "a") as file:
        file.write(line)


def of_kind(run: Path, kind: str) -> list[dict[str, Any]]:
    """Those of all processes, oldest first."""
    found = (note for file in run.glob(f"{FOLDER}/{kind}-*") for note in _read(file))
    return sorted(found, key=lambda note: note.pop("time"))


def _read(file: Path) -> Iterator[dict[str, Any]]:
    with open(file) as lines, suppress(ValueError):  # a full disk may cut the last one
        yield from map(json.loads, lines)
