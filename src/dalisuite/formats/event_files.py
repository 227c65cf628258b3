"""Find TensorBoard's event files."""

import os
from pathlib import Path

from dalisuite.errors import InputError

_MAX_DEPTH = 100


def event_files(root: Path) -> list[Path]:
    if root.is_file():
        return [root]
    found, visited = [], set()
    for parent, folders, names in os.walk(root, followlinks=True):
        if len(Path(parent).parts) > len(root.parts) + _MAX_DEPTH:
            raise InputError(f"{root} has folders past the limit of {_MAX_DEPTH} deep; name a run")
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders.sort()
        found += [Path(parent, n) for n in names if "tfevents" in n and not n.startswith("._")]
    return sorted(found)
