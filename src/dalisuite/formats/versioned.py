"""The one reader of JSON files that carry a `format_version`."""

import dataclasses
import functools
import json
import types
import typing
from collections.abc import Callable, Mapping
from enum import EnumMeta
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
    return functools.partial(typed, kind)


def typed(kind: Any, stored: Any) -> Any:
    """What JSON held, as the dataclasses, enums and tuples that the annotation `kind` names."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if stored is None:
        return None
    if origin in (types.UnionType, typing.Union) and parts[1:] == (type(None),):
        return typed(parts[0], stored)
    if origin in (list, tuple):
        return origin(typed(parts[0], item) for item in stored)
    if origin is dict:
        return {key: typed(parts[1], stored[key]) for key in stored}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = _annotations(kind)
        return kind(**{key: typed(fields[key], stored[key]) for key in stored if key in fields})
    return kind(stored) if isinstance(kind, EnumMeta) else stored


_annotations = functools.cache(typing.get_type_hints)
