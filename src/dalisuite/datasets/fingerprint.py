"""What the workflow asks before packing: whether a pack is current, and which splits it has."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dalisuite.common.digests import remembering
from dalisuite.common.files import value_sha256, write_text
from dalisuite.datasets.builtin import BUILTINS
from dalisuite.datasets.console import plain_errors, progress
from dalisuite.datasets.spec import PATH_KEYS, DatasetSpec
from dalisuite.errors import InputError
from dalisuite.formats.records import FORMAT_VERSION
from dalisuite.paths import cache_dir

if TYPE_CHECKING:
    from dalisuite.datasets.places import Place

_JPEG_2000 = (".jp2", ".j2k", ".jpx", ".jpf", ".j2c", ".jpc")


@plain_errors()
def fingerprint(spec: dict[str, Any]) -> str:
    """Of the settings, and the name and content of each source file. Times play no part."""
    parsed = DatasetSpec.parse(spec)
    if parsed.builtin:
        return value_sha256([FORMAT_VERSION, parsed.settings(), BUILTINS[parsed.builtin].sums])
    digests = _sources(parsed)
    try:
        was_misread = _findings(parsed, digests)["was_misread"]
    except InputError:  # no pack of it can be right, and packing says why
        was_misread = True
    return value_sha256([FORMAT_VERSION, parsed.settings(), digests + ["misread"] * was_misread])


def declares_validation(spec: dict[str, Any]) -> bool:
    """Whether packing writes a split `validation` beside `train` and `test`."""
    parsed = DatasetSpec.parse(spec)
    if parsed.builtin or not parsed.wants_own_split:
        return False
    from dalisuite.datasets.sources.opening import open_sources

    if not _archives(parsed):
        return "validation" in open_sources(parsed)
    return "validation" in _findings(parsed, _sources(parsed))["splits"]


def _findings(spec: DatasetSpec, digests: list[str]) -> dict[str, Any]:
    """Remembered, since these may take a pass over a source, which is too slow for every start."""
    memory = cache_dir() / "digests" / value_sha256(["findings 1", spec.settings(), digests])
    with suppress(OSError, ValueError):
        return json.loads(memory.read_bytes())
    from dalisuite.datasets.archives import lies_among_linked_folders
    from dalisuite.datasets.sources.opening import open_sources

    sources = open_sources(spec)
    was_misread = any(
        source.was_misread() or any(map(lies_among_linked_folders, source.files()))
        for source in sources.values()
    )
    findings = {"splits": list(sources), "was_misread": was_misread}
    with suppress(OSError):
        write_text(memory, json.dumps(findings))
    return findings


def _archives(spec: DatasetSpec) -> list[Place]:
    """The sources, if all are archives. Then nothing outside them counts."""
    from dalisuite.datasets.archives import is_archive
    from dalisuite.datasets.places import head
    from dalisuite.datasets.sources.opening import named_places

    if spec.root or spec.labels or spec.test_labels:
        return []
    named = [
        place for text in (spec.train, spec.test) if text for place in named_places(text, spec)
    ]
    with suppress(OSError):  # such as a link to nothing among the images of a glob
        if all(not place.is_dir() and is_archive(head(place)) for place in named):
            return named
    return []


def _sources(spec: DatasetSpec) -> list[str]:
    from dalisuite.datasets.sources.opening import open_sources

    with remembering() as sha256:
        if archives := _archives(spec):
            return [_digest(archives, spec, sha256)]
        digests = []
        for source in open_sources(spec).values():
            files = progress(source.files(), source.name, "checked", source.count)
            digests.append(_digest(files, spec, sha256))
            digests += ["rearranged"] * source.rearranged
    return digests


def _digest(files: Iterable[Place | str], spec: DatasetSpec, sha256: Callable[[str], str]) -> str:
    """Any change to what is hashed here packs every stored data set again."""
    # A file that the user named counts as it was typed, with the `./` that `Path` drops.
    typed = [os.path.expanduser(text) for key in PATH_KEYS if (text := getattr(spec, key))]
    dotted = [Path(text) for text in typed if text.startswith("./")]
    digest = hashlib.sha256()
    for file in _outermost(files):
        name = os.fspath(file) if isinstance(file, (str, Path)) else file.path[1:]
        if isinstance(file, Path) and any(_is_match(file, pattern) for pattern in dotted):
            name = f"./{name}"
        try:
            if isinstance(file, (str, Path)):
                content = sha256(name)
            else:
                entry = file.fs.info(file.path)
                content = f"{entry['size']} {entry.get('ETag') or entry.get('LastModified')}"
            if name.lower().endswith(_JPEG_2000) and _wrapped(file):
                content += " unwrapped"
        except OSError:  # packing reports it, together with all other bad files
            content = "unreadable"
        digest.update(json.dumps([name, content]).encode())
    return digest.hexdigest()


def _is_match(file: Path, pattern: Path) -> bool:
    deep_enough = len(file.parts) == len(pattern.parts) or "**" in pattern.parts
    return deep_enough and (file == pattern or file.match(pattern.name))


def _outermost(files: Iterable[Place | str]) -> Iterator[Place | str]:
    """An archive stands for all of its members."""
    from dalisuite.datasets.archives import archive_of

    seen = set()
    for file in files:
        outer = file
        while not isinstance(outer, (str, Path)) and (archive := archive_of(outer)):
            outer = archive
        if outer is file:
            yield file
        elif outer not in seen:
            seen.add(outer)
            yield outer


def _wrapped(file: Place | str) -> bool:
    """Whether this is deep colour, whose white version 0.1 stored as black."""
    from dalisuite.datasets.images.depth import with_eight_bits
    from dalisuite.datasets.places import read

    return with_eight_bits(read(Path(file) if isinstance(file, str) else file, 2**16)) is not None
