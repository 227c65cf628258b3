"""Content hashes of files, remembered so that an unchanged file is read only once."""

import os
import sqlite3
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from dalisuite.common.files import file_sha256
from dalisuite.paths import cache_dir

# A file may change again within one tick of its file system's clock, and keep its times.
_SETTLED_SECONDS = 2
MEMORY = "file-hashes-1.sqlite"


def remembered_sha256(path: Path) -> str:
    with remembering() as sha256:
        return sha256(str(path))


@contextmanager
def remembering() -> Iterator[Callable[[str], str]]:
    """Yield a function that hashes a file. It works without the cache, only slower."""
    fresh: list[tuple[bytes, str, str]] = []

    def save() -> None:
        with suppress(sqlite3.Error), memory:
            memory.executemany("REPLACE INTO files VALUES (?, ?, ?)", fresh)
        fresh.clear()

    def sha256(path: str) -> str:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return "not a file"
        key = os.fsencode(os.path.abspath(path))
        state = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        with suppress(sqlite3.Error):
            query = "SELECT sha256 FROM files WHERE path = ? AND state = ?"
            for (known,) in memory.execute(query, (key, state)).fetchall():
                return known
        settled = time.time() - status.st_ctime > _SETTLED_SECONDS
        digest = file_sha256(Path(path))
        if settled:
            fresh.append((key, state, digest))
        if len(fresh) >= 4096:
            save()
        return digest

    with closing(_connect()) as memory:
        try:
            yield sha256
        finally:
            save()


def _connect() -> sqlite3.Connection:
    try:
        cache_dir().mkdir(parents=True, exist_ok=True)
        memory = sqlite3.connect(cache_dir() / MEMORY)
        memory.execute("CREATE TABLE IF NOT EXISTS files (path PRIMARY KEY, state, sha256)")
        return memory
    except (OSError, sqlite3.Error):
        return sqlite3.connect(":memory:")
