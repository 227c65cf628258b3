"""Archives and buckets as `UPath`s, so that a reader treats them like folders on a disk."""

from __future__ import annotations

import errno
import io
import posixpath
from typing import IO, Any

import fsspec
from upath import UPath
from upath.registry import register_implementation

_PROTOCOL = "dalisuite"


class Mount(fsspec.AbstractFileSystem):
    """A read-only tree. A subclass adds `names`, `entry` and `cat_file`."""

    protocol, root_marker, cachable = _PROTOCOL, "/", False
    prefix: str
    """What a message shows in front of a path."""

    def names(self, folder: str) -> list[str]:
        raise NotImplementedError

    def entry(self, path: str) -> dict[str, Any] | None:
        raise NotImplementedError

    def root(self) -> Mounted:
        return Mounted("/", protocol=_PROTOCOL, mount=self)

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        if entry := self.entry(path):
            return entry
        raise FileNotFoundError(errno.ENOENT, "No such file", self.prefix + path)

    def exists(self, path: str, **_: Any) -> bool:  # fsspec's own takes any error for a no
        return self.entry(path) is not None

    def _open(self, path: str, *_: Any, **__: Any) -> IO[bytes]:
        return io.BufferedReader(_Stream(self, path, block_size=2**16))

    def ls(self, path: str, **_: Any) -> list[dict[str, Any]]:
        """For fsspec's `glob`, which always asks for the details."""
        paths = [posixpath.join(path, name) for name in self.names(path)]
        return [self.info(path) | {"name": path} for path in paths]


class _Stream(fsspec.spec.AbstractBufferedFile):
    """Its reads grow, since of most shards only the first record is wanted before packing."""

    def _fetch_range(self, start: int, end: int) -> bytes:
        self.cache.blocksize = min(4 * self.cache.blocksize, 8 * 2**20)
        return self.fs.cat_file(self.path, start, end)


class Mounted(UPath):
    __slots__ = ()

    @classmethod
    def _fs_factory(cls, urlpath: str, protocol: str, storage_options: Any) -> Mount:
        return storage_options["mount"]

    def with_segments(self, *segments: Any) -> Mounted:
        # A `..` that climbs out is kept, so that it names nothing. fsspec would split at `::`.
        path = posixpath.normpath("/".join(map(str, segments)).lstrip("/")).replace("::", ":\0")
        return Mounted("/" if path == "." else f"/{path}", protocol=_PROTOCOL, mount=self.fs)

    @property
    def path(self) -> str:
        return super().path.replace("\0", ":")

    def __str__(self) -> str:
        return (self.storage_options["mount"].prefix + self.path).rstrip("/")


fsspec.register_implementation(_PROTOCOL, Mount)
register_implementation(_PROTOCOL, Mounted)
