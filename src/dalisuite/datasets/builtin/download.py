"""Fetch a built-in data set from the first source whose files have the right sums."""

import gzip
import hashlib
import http.client
import io
import itertools
import urllib.request
import zlib
from collections.abc import Iterator
from pathlib import Path

from dalisuite.common.files import replacing
from dalisuite.common.text import printable
from dalisuite.datasets.builtin import BUILTINS, FILES, cache_folder, packaged
from dalisuite.datasets.console import note, warn
from dalisuite.datasets.signatures import impostor
from dalisuite.errors import InputError

TIMEOUT_SECONDS = 5
_MAX_BYTES = 64 * 2**20  # the largest of the files has 47 MB


def download(name: str, out: Path, folder: Path | None = None) -> None:
    """Fill `out` with the four IDX files, and keep a copy in the cache."""
    dataset, cache = BUILTINS[name], cache_folder(name)
    sources = {}  # each is a generator, which does nothing until it is tried
    if folder:
        sources[f"the folder {folder}"] = _from_folder(folder.expanduser())
    sources["the cache"] = _from_folder(cache)
    sources |= {mirror: _from_mirror(mirror) for mirror in dataset.mirrors}
    if name in packaged.COPIES:
        label, unpack = packaged.COPIES[name]
        sources[label] = unpack()

    tried = []
    for label, fetched in sources.items():
        note(f"{name}: trying {label}")
        try:
            files = list(map(_verified, FILES, fetched, dataset.sums))
            break
        except (InputError, OSError, EOFError, zlib.error, http.client.HTTPException) as error:
            tried.append(printable(f"{label}: {error}"))
            note(f"{name}: {tried[-1]}")
    else:
        raise InputError(
            f"no source has {name}. Put its four IDX files in a folder, and name that as `folder` "
            "in the data set's config. Tried:\n  " + "\n  ".join(tried)
        )

    _store(files, out)
    if label != "the cache":
        try:
            _store(files, cache)
        except OSError as error:
            warn(f"no copy of {name} was kept for later runs: {error}")


def _from_folder(folder: Path) -> Iterator[bytes]:
    for file in FILES:
        spellings = itertools.product([file, file.replace("-idx", ".idx")], ["", ".gz"])
        paths = (folder / f"{name}{suffix}" for name, suffix in spellings)
        if not (path := next(filter(Path.is_file, paths), None)):
            raise InputError(f"{file} is not there")
        with open(path, "rb") as stream:
            yield stream.read(_MAX_BYTES)


def _from_mirror(mirror: str) -> Iterator[bytes]:
    for file in FILES:
        with urllib.request.urlopen(f"{mirror}{file}.gz", timeout=TIMEOUT_SECONDS) as response:
            yield response.read(_MAX_BYTES)


def _verified(file: str, data: bytes, digest: str) -> bytes:
    if data.startswith(b"\x1f\x8b"):
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(_MAX_BYTES)
    if hashlib.sha256(data).hexdigest() != digest:
        raise InputError(f"{file} {impostor(data) or 'has the wrong SHA-256'}")
    return data


def _store(files: list[bytes], folder: Path) -> None:
    for file, data in zip(FILES, files, strict=True):
        with replacing(folder / file) as scratch:
            scratch.write_bytes(data)
