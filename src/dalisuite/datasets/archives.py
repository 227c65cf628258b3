"""Zip and tar archives as folders. Nothing is ever written under a member's name.

fsspec's own archive classes search all members for each folder and for each file of a tar, so
their time grows with the square of an archive.
"""

import codecs
import errno
import os
import posixpath
import re
import tarfile
import tempfile
import weakref
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from dalisuite.common.text import encoding_of
from dalisuite.datasets import places
from dalisuite.datasets.limits import MAX_DEPTH, MAX_NESTING
from dalisuite.datasets.mounts import Mount
from dalisuite.datasets.places import Place
from dalisuite.errors import InputError
from dalisuite.formats.findings import Finding, fault

_ENCRYPTED, _UTF8 = 0x1, 0x800  # flags of a zip member
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ZIPPED_KINDS = {
    r"^\[Content_Types\]\.xml$": "is an Office workbook or document; save the sheet as CSV",
    r"^META-INF/manifest\.xml$": "is an OpenDocument file; save the sheet as CSV",
    r"/data\.pkl\n.*/(byteorder|data/\d+)$": (
        "is a PyTorch pickle, which is never loaded; save its arrays with numpy.savez"
    ),
}
_MOST_LINKS = 40  # in one path, as in Linux
_FOLDER = {"type": "directory", "size": 0}


class _Damaged(OSError, InputError):
    """A bad sample if the member is an image, and otherwise a fault of the whole source."""

    def __str__(self) -> str:
        return f"{self.filename} cannot be read ({self.strerror}); download it again"


def is_zip(start: bytes) -> bool:
    return start.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def is_tar(start: bytes) -> bool:
    return start[257:262] == b"ustar" and b"\0" in start[:257]


def is_archive(start: bytes) -> bool:
    return is_zip(start) or is_tar(start)


def archives_around(place: Place) -> list[Place]:
    """Those that a place lies in, from the innermost."""
    mount = getattr(place, "fs", None)
    return [mount.file, *archives_around(mount.file)] if isinstance(mount, _Archive) else []


def member_size(place: Place) -> int | None:
    """An archive's index has it at no cost, unlike a disk."""
    mount = getattr(place, "fs", None)
    entry = mount.entry(place.path) if isinstance(mount, _Archive) else None  # type: ignore[union-attr]
    return entry["size"] if entry else None


def real_path(place: Place) -> str:
    """With its links followed."""
    if isinstance(place, Path):
        return os.path.realpath(place)
    return (place.fs.resolved(place.path) if isinstance(place.fs, _Tar) else None) or place.path


def guessed_names(folders: Iterable[Place]) -> list[Finding]:
    """Of class folders that lie in a zip which does not say how its names are encoded."""
    names = set()
    for folder in folders:
        mount = getattr(folder, "fs", None)
        if isinstance(mount, _Zip) and mount.guess and not folder.name.isascii():
            zipped = mount
            names.add(folder.name)
    if not names:
        return []
    return [
        fault(
            "text-encoding", "zip", source=zipped.prefix, encoding=zipped.guess, names=sorted(names)
        )
    ]


def as_folder(place: Place, encoding: str | None = None) -> Place:
    """The inside of an archive, and any other place as it is. `encoding` is that of its names."""
    if place.is_dir() or not is_archive(start := places.head(place)):
        return place
    if len(around := archives_around(place)) >= MAX_NESTING:
        raise InputError(f"{around[-1]} nests archives past the limit of {MAX_NESTING}; unpack it")
    return (_Zip(place, encoding) if is_zip(start) else _Tar(place)).root()


def tar_members(file: Place, stream: IO[bytes]) -> Iterator[tarfile.TarInfo]:
    """Each member, with `stream` at its data. Unlike tarfile, this tells a cut from the end."""
    try:
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            while member := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]
                places.check_unpacked_size(file, tar.offset)
                if member.issparse():
                    raise InputError(f"{file} holds the sparse file {member.name}; unpack it")
                yield member
            read_of_end = stream.tell() - tar.offset
    except (tarfile.TarError, RecursionError) as error:
        raise InputError(f"{file} is damaged or cut off ({error}); download it again") from None
    # Two blocks of zeros end a tar. Reading on also makes a decompressor check its sum.
    rest = stream.read(2**24)
    if read_of_end != tarfile.BLOCKSIZE or not rest or any(rest[: tarfile.BLOCKSIZE]):
        raise InputError(f"{file} is damaged or cut off: it has no proper end; download it again")
    if rest.strip(b"\0"):
        raise InputError(f"{file} goes on after its end, as joined tars do; name each by itself")


class _Archive(Mount):
    def __init__(self, file: Place, data: IO[bytes]) -> None:
        super().__init__()
        self.file, self.prefix, self._data = file, str(file), data
        self._entries: dict[str, dict[str, Any] | None] = {"/": _FOLDER}
        self._folders: dict[str, list[str]] = {"/": []}
        weakref.finalize(self, data.close)

    def _add(self, name: str, entry: dict[str, Any] | None) -> None:
        """The entry of a link is None."""
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if ".." in parts or "\0" in name:
            raise InputError(f"{self.file} holds {name!r}, which leads outside it; remove that")
        if len(parts) > MAX_DEPTH:
            raise InputError(f"{self.file} has folders past the limit of {MAX_DEPTH} deep")
        while parts:
            path, name = "/" + "/".join(parts), parts.pop()
            known = path in self._entries
            self._entries[path] = _FOLDER if path in self._folders else entry
            if known:
                return
            self._folders.setdefault("/" + "/".join(parts), []).append(name)

    def names(self, folder: str) -> list[str]:
        return self._folders.get(folder, [])

    def entry(self, path: str) -> dict[str, Any] | None:
        return self._entries.get(path)


class _Zip(_Archive):
    def __init__(self, file: Place, encoding: str | None) -> None:
        super().__init__(file, places.on_disk(file))
        try:
            self._zip = zipfile.ZipFile(self._data)
        except NotImplementedError as error:
            raise InputError(f"{file} needs {error}, which cannot be read; unpack it") from None
        except (zipfile.BadZipFile, OSError, ValueError) as error:
            raise InputError(f"{file} is cut off or damaged ({error}); download it again") from None
        members = self._zip.infolist()
        names = "\n".join(self._zip.namelist())
        for pattern, kind in _ZIPPED_KINDS.items():
            if re.search(pattern, names, re.M):
                raise InputError(f"{file} {kind}")
        places.check_unpacked_size(file, sum(member.file_size for member in members))
        # Without the flag, a name is in whichever encoding the machine that zipped it had.
        raw = {
            member: member.filename.encode("cp437")
            for member in members
            if not (member.flag_bits & _UTF8 or member.filename.isascii())
            and member.filename == member.orig_filename
        }
        guess = "" if encoding or not raw else encoding_of(b"\n".join(raw.values()))
        encoding = codecs.lookup(encoding or guess or "utf-8").name
        self.guess = encoding if guess and encoding != "utf-8" else None
        for member in members:
            name = raw[member].decode(encoding, "replace") if member in raw else member.filename
            if member.flag_bits & _ENCRYPTED or member.compress_type not in _METHODS:
                raise InputError(
                    f"{file} has a password, or a compression like Deflate64; unpack it"
                )
            entry = {"type": "file", "size": member.file_size, "member": member}
            name = name.replace("\\", "/")
            self._add(name, _FOLDER if name.endswith("/") else entry)

    def _open(self, path: str, *_: Any, **__: Any) -> IO[bytes]:
        try:
            return self._zip.open(self.info(path)["member"])
        except (zipfile.BadZipFile, NotImplementedError, OverflowError, ValueError) as error:
            raise OSError(str(error)) from None

    def cat_file(self, path: str, start: int = 0, end: int = 0, **_: Any) -> bytes:
        try:
            with self._open(path) as stream:
                return stream.read(end)[start:]
        except (*places.DAMAGE, EOFError, OSError) as error:
            raise _Damaged(errno.EIO, f"it is damaged: {error}", self.prefix + path) from None


class _Tar(_Archive):
    """A compressed or remote tar allows no quick seeks, so its files' data go to TMPDIR."""

    def __init__(self, file: Place) -> None:
        in_place = isinstance(file, Path) and not places.is_compressed(file)
        super().__init__(file, file.open("rb") if in_place else tempfile.TemporaryFile())
        self._links: dict[str, str] = {}
        with places.unpacked(file) as stream:
            for member in tar_members(file, stream):
                path = posixpath.normpath("/" + member.name.lstrip("/"))
                self._links.pop(path, None)  # a later member replaces an earlier one
                entry: dict[str, Any] | None = _FOLDER if member.isdir() else None
                if member.isreg():
                    start = member.offset_data if in_place else self._copy(stream, member.size)
                    entry = {"type": "file", "size": member.size, "start": start}
                elif member.islnk():
                    entry = self.entry(posixpath.normpath("/" + member.linkname))
                elif member.issym():
                    self._links[path] = member.linkname
                self._add(member.name, entry)
        self._data.flush()

    def resolved(self, path: str) -> str | None:
        """None where links lead outside the archive, or in a circle."""
        done: list[str] = []
        coming, links = path.split("/")[::-1], 0
        while coming:
            if (name := coming.pop()) == "..":
                if not done:
                    return None
                done.pop()
            elif (target := self._links.get("/".join(["", *done, name]))) is not None:
                if target.startswith("/") or (links := links + 1) > _MOST_LINKS:
                    return None
                coming += target.split("/")[::-1]
            elif name not in ("", "."):
                done.append(name)
        return "/" + "/".join(done)

    def names(self, folder: str) -> list[str]:
        return super().names(folder) or super().names(self.resolved(folder) or "")

    def entry(self, path: str) -> dict[str, Any] | None:
        return super().entry(path) or super().entry(self.resolved(path) or "")

    def _copy(self, stream: IO[bytes], count: int) -> int:
        start = self._data.tell()
        while block := stream.read(min(count, 2**20)):
            count -= self._data.write(block)
        return start

    def cat_file(self, path: str, start: int = 0, end: int = 0, **_: Any) -> bytes:
        entry = self.info(path)
        count = max(min(end, entry["size"]) - start, 0)
        return os.pread(self._data.fileno(), count, entry["start"] + start)
