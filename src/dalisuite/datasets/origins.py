"""The way back from a sample id to its source: one JSON string per line, in the order of ids.

The file's format is part of the manifest's `format_version`.
"""

import json
from contextlib import suppress
from pathlib import Path

from dalisuite.errors import InputError
from dalisuite.formats.records import Manifest, read_manifest

ORIGINS = "origins.jsonl"
GROUPS = "groups.txt"
"""Likewise a number for each sample's group, if the samples have groups."""


def read_origins(folder: Path) -> list[str]:
    """The source of each sample: a relative path, or a file and a row."""
    samples = read_manifest(folder).samples
    try:
        origins = json.loads(b"[%s]" % b",".join((folder / ORIGINS).read_bytes().splitlines()))
    except (FileNotFoundError, ValueError):
        origins = []
    if len(origins) != samples or not all(isinstance(origin, str) for origin in origins):
        raise InputError(f"{folder / ORIGINS} is missing or damaged; pack the data again")
    return origins


def read_groups(file: Path, manifest: Manifest) -> list[int]:
    """The number of each sample's group, or nothing if the pack has no groups."""
    if "groups" not in manifest.origin:
        return []
    with suppress(FileNotFoundError, ValueError):
        groups = list(map(int, file.read_bytes().split()))
        if len(groups) == manifest.samples:
            return groups
    raise InputError(f"{file} is missing or damaged; pack the data again")
