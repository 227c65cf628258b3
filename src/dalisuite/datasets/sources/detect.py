"""Tell a source's format from its content, and open it."""

from __future__ import annotations

from pathlib import Path

from dalisuite.datasets.builtin import FILES, builtin, cache_folder
from dalisuite.datasets.locations import Location
from dalisuite.datasets.samples import Source
from dalisuite.datasets.sources import idx
from dalisuite.datasets.spec import Spec


def open_sources(spec: Spec, downloads: Path | None = None) -> list[Source]:
    """The training source, and the test source if there is one."""
    assert spec.builtin
    classes = list(builtin(spec.builtin).classes)
    files = [Location(str((downloads or cache_folder(spec.builtin)) / name)) for name in FILES]
    return [idx.open_idx(files[0], files[1], classes), idx.open_idx(files[2], files[3], classes)]
