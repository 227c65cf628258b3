"""S3-compatible storage.

No message repeats a URL that may hold a secret, or the text of a library's error.
"""

import functools
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from botocore import exceptions
from s3fs import S3FileSystem

from dalisuite.datasets.mounts import Mount, Mounted
from dalisuite.datasets.places import HEAD_BYTES
from dalisuite.errors import InputError

_CREDENTIALS = (
    "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or `profile` or `anon: true` under "
    "`storage_options`"
)
_SECRET_OPTION = re.compile(r"'(key|username|\w*(secret|token|password|access_key)\w*)':|://[^']*@")


def connect(path: str, options: dict[str, Any]) -> Mounted:
    """`path` is what follows `s3://`."""
    if not re.match(r"[\w.-]+(/|$)", path) or re.search(r"\?.*=", path):
        raise InputError(f"an S3 URL is s3://BUCKET/KEY, with no credentials in it; {_CREDENTIALS}")
    if _SECRET_OPTION.search(repr(options)):
        raise InputError(f"the storage options must hold no credentials; {_CREDENTIALS}")
    system = S3FileSystem(skip_instance_cache=True, use_listings_cache=False, **options)
    return _Buckets(system).root() / path


@contextmanager
def _explained(path: str) -> Iterator[None]:
    """A failure of the storage is no fault of one image, so `skip_bad` must not pass over it."""
    url = f"s3:/{path}"
    try:
        yield
    except FileNotFoundError:
        raise FileNotFoundError(2, "No such object", url) from None
    except PermissionError:
        raise InputError(f"access to {url} was refused; {_CREDENTIALS}") from None
    except (exceptions.NoCredentialsError, exceptions.ProfileNotFound):
        raise InputError(f"found no credentials for {url}; {_CREDENTIALS}") from None
    except Exception as error:
        raise InputError(
            f"cannot read {url} ({type(error).__name__}); check the network, and `endpoint_url` "
            "and the rest of `storage_options`"
        ) from None


class _Buckets(Mount):
    """One listing of a folder answers for all its objects, which spares a request for each."""

    prefix = "s3:/"

    def __init__(self, system: S3FileSystem) -> None:
        super().__init__()
        self._system = system
        self._listings: dict[str, dict[str, Any] | None] = {}
        self._head = functools.lru_cache(maxsize=4096)(self._range)

    def _listing(self, folder: str) -> dict[str, Any] | None:
        """None where the user may read objects but not list them."""
        if folder not in self._listings:
            with _explained(folder):
                try:
                    self._listings[folder] = {
                        posixpath.basename(entry["name"]): entry
                        for entry in self._system.ls(folder[1:], detail=True)
                        if entry["name"].rstrip("/") != folder[1:] and entry["name"][-1] != "/"
                    }
                except FileNotFoundError:
                    self._listings[folder] = {}
                except PermissionError:
                    self._listings[folder] = None
        return self._listings[folder]

    def names(self, folder: str) -> list[str]:
        if (listing := self._listing(folder)) is None:
            raise InputError(f"listing s3:/{folder} was refused; {_CREDENTIALS}")
        return list(listing)

    def entry(self, path: str) -> dict[str, Any] | None:
        folder, name = posixpath.split(path)
        if folder != "/" and (listing := self._listing(folder)) is not None:
            return listing.get(name)
        with _explained(path):
            try:
                return self._system.info(path[1:])
            except FileNotFoundError:
                return None

    def glob(self, path: str, **_: Any) -> list[str]:
        with _explained(path):
            return [f"/{match}" for match in self._system.glob(path[1:])]

    def cat_file(self, path: str, start: int = 0, end: int = 0, **_: Any) -> bytes:
        fetch = self._head if end <= HEAD_BYTES else self._range  # each reader looks at the head
        return fetch(path, start, min(end, self.size(path)))

    def _range(self, path: str, start: int, end: int) -> bytes:
        with _explained(path):
            return self._system.cat_file(path[1:], start=start, end=end) if end > start else b""
