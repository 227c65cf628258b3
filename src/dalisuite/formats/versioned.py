"""The one reader of JSON files that carry a `format_version`."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from dalisuite.errors import InputError

T = TypeVar("T")


class Unreadable(InputError):
    """The file is absent or damaged. One of a newer format raises a plain `InputError`."""


def read(path: Path, newest: int, build: Callable[[Any], T], remedy: str) -> T:
    """`build` makes the result from the file's content, and fails where that is not whole."""
    try:
        stored = json.loads(path.read_bytes())
        require_known(stored, newest, path)
        return build(stored)
    except InputError:
        raise
    except (FileNotFoundError, NotADirectoryError) as error:
        raise Unreadable(f"{error.filename} does not exist; {remedy}") from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Unreadable(f"{path} is damaged ({error}); {remedy}") from None


def read_if_whole(path: Path, newest: int, build: Callable[[Any], T]) -> T | None:
    try:
        return read(path, newest, build, "")
    except Unreadable:
        return None


def require_known(stored: Mapping[str, Any], newest: int, what: object) -> None:
    if (version := stored["format_version"]) > newest:
        raise InputError(f"{what} has format {version}; upgrade dalisuite to read it")


def fields_of(kind: type[T]) -> Callable[[Any], T]:
    """Builds a dataclass, and passes over the keys that it lacks."""
    names = {entry.name for entry in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return lambda stored: kind(**{name: stored[name] for name in names & stored.keys()})
