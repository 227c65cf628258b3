"""What the workflow asks before packing: whether a pack is current, and which splits it has."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from dalisuite.common.digests import remembering
from dalisuite.common.files import value_sha256, write_json
from dalisuite.datasets.builtin import BUILTINS
from dalisuite.datasets.console import plain_errors, progress
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.paths import cache_dir

if TYPE_CHECKING:  # a built-in data set needs none of the readers, which are slow to import
    from dalisuite.datasets.places import Place

PACKER_VERSION = 2
"""Raise it when some source gives other records, splits or findings. All is then packed again."""


@plain_errors()
def fingerprint(keys: object) -> str:
    """Of the settings, and the name and content of each source file. Times play no part."""
    spec = DatasetSpec.parse(keys)
    content = BUILTINS[spec.builtin].sums if spec.builtin else _digests(spec)
    return value_sha256([PACKER_VERSION, spec.settings(), content])


def declares_validation(keys: object) -> bool:
    """Whether packing writes a split `validation` beside `train` and `test`."""
    spec = DatasetSpec.parse(keys)
    if spec.builtin or not spec.wants_own_split:
        return False
    from dalisuite.datasets.sources.opening import open_sources

    if not _archives(spec):
        return "validation" in open_sources(spec)
    # Opening an archive may take a pass over it, which is too slow for every start.
    memory = cache_dir() / "digests" / fingerprint(spec)
    with suppress(OSError, ValueError):
        return "validation" in json.loads(memory.read_bytes())
    splits = list(open_sources(spec))
    with suppress(OSError):
        write_json(memory, splits)
    return "validation" in splits


def _archives(spec: DatasetSpec) -> list[Place]:
    """The sources, if all are archives. Then nothing outside them counts."""
    from dalisuite.datasets.archives import is_archive
    from dalisuite.datasets.places import head
    from dalisuite.datasets.sources.locating import named_places

    if spec.root or spec.labels or spec.test_labels:
        return []
    named = named_places(spec)
    with suppress(OSError):  # such as a link to nothing among the images of a glob
        if all(not place.is_dir() and is_archive(head(place)) for place in named):
            return named
    return []


def _digests(spec: DatasetSpec) -> list[str]:
    from dalisuite.datasets.sources.opening import open_sources

    with remembering() as sha256:
        if archives := _archives(spec):
            return [_digest(archives, sha256)]
        return [
            _digest(progress(source.files(), source.name, "checked", source.count), sha256)
            for source in open_sources(spec).values()
        ]


def _digest(files: Iterable[Place], sha256: Callable[[str], str]) -> str:
    from dalisuite.datasets.archives import archives_around

    digest, last = hashlib.sha256(), None
    for member in files:
        *_, file = member, *archives_around(member)  # an archive stands for all of its members
        if file is last:
            continue
        last = file
        try:
            if isinstance(file, Path):
                content = sha256(str(file))
            else:
                entry = file.fs.info(file.path)
                content = f"{entry['size']} {entry.get('ETag') or entry.get('LastModified')}"
        except OSError:  # packing reports it, together with all other bad files
            content = "unreadable"
        digest.update(json.dumps([str(file), content]).encode())
    return digest.hexdigest()
