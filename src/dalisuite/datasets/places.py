"""Read files and folders, whether they are on a disk, on S3 or in an archive."""

import bz2
import gzip
import lzma
import os
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from upath import UPath

from dalisuite.datasets.limits import MAX_UNPACKED_BYTES
from dalisuite.datasets.names import natural_order
from dalisuite.errors import InputError
from dalisuite.formats.framing import stated_length

Place = Path | UPath
"""A local place is a plain `Path`, which is ten times as quick to make."""

DAMAGE = (gzip.BadGzipFile, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
HEAD_BYTES, _BLOCK_BYTES = 4096, 2**20
_LITTER = {
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
    *("__macosx", "icon\r", "__pycache__", "lost+found", "@eadir"),
}


def is_litter(name: str) -> bool:
    """Whether an operating system, an editor or a notebook left this name in a folder."""
    return (
        name.startswith((".", "~$"))
        or name.endswith(("~", "Zone.Identifier", "_$folder$"))
        or name.lower() in _LITTER
    )


def names_in(folder: Place) -> list[str]:
    """Without litter, and in no order."""
    names = os.listdir(folder) if isinstance(folder, Path) else folder.fs.names(folder.path)
    return [name for name in names if not is_litter(name)]


def children(folder: Place) -> list[Place]:
    """In the order that a person would expect."""
    return [folder / name for name in natural_order(names_in(folder))]


def size(file: Place) -> int:
    if not isinstance(file, Path):
        return file.fs.size(file.path)
    status = file.stat()
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        raise OSError(0, "Not a regular file", str(file))  # opening a pipe would wait for ever
    return status.st_size


def read(file: Place, most: int) -> bytes:
    if not isinstance(file, Path):
        return file.fs.cat_file(file.path, 0, most)
    most = min(most, size(file))
    with open(file, "rb") as stream:
        return stream.read(most)


def _open_zlib(stream: IO[bytes]) -> IO[bytes]:
    import pyarrow  # Python has no file class for zlib, and PyArrow's for gzip takes both

    return pyarrow.input_stream(stream, compression="gzip")


def _unpacker(start: bytes) -> Any:
    if stated_length(start) is not None:  # a TFRecord's length may look like any signature
        return None
    if start.startswith(b"\x1f\x8b\x08"):
        return gzip.open
    if start.startswith(b"\xfd7zXZ"):
        return lzma.open
    if start.startswith(b"BZh") and start[4:7] == b"1AY":
        return bz2.open
    with suppress(zlib.error):  # zlib has no signature, and only TFRecords use it
        if stated_length(zlib.decompressobj().decompress(start, 12)) is not None:
            return _open_zlib
    return None


def is_compressed(file: Place) -> bool:
    return _unpacker(read(file, HEAD_BYTES)) is not None


@contextmanager
def unpacked(file: Place) -> Iterator[IO[bytes]]:
    """Open a file, through its decompressor if it has one."""
    try:
        unpack = _unpacker(read(file, HEAD_BYTES))
        with file.open("rb") as stream:
            yield unpack(stream) if unpack else stream
    except EOFError:
        raise InputError(f"{file} is cut off; download or copy it again") from None
    except (*DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno is not None:  # a decompressor's has none
            raise
        raise InputError(
            f"{file} is damaged or cut off ({error}); download or copy it again"
        ) from None


def head(file: Place) -> bytes:
    """The first bytes of a file, unpacked."""
    if not _unpacker(start := read(file, HEAD_BYTES)):
        return start
    with unpacked(file) as stream:
        return stream.read(HEAD_BYTES)


def check_unpacked_size(file: Place, count: int) -> None:
    if count > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{file} unpacks past the limit of {MAX_UNPACKED_BYTES >> 30} GiB; split it into "
            "parts, and name them with a glob"
        )


def on_disk(file: Place) -> IO[bytes]:
    """An open, unpacked file with a local `name`. A copy in TMPDIR goes when it is closed."""
    if isinstance(file, Path) and not is_compressed(file):
        return open(file, "rb")
    check_unpacked_size(file, size(file))
    copy = tempfile.NamedTemporaryFile(prefix="dalisuite-")
    with unpacked(file) as stream:
        while block := stream.read(_BLOCK_BYTES):
            check_unpacked_size(file, copy.tell())
            copy.write(block)
    copy.seek(0)
    return copy
