"""A history on disk: a file for each night and for each acceptance. None is ever rewritten."""

import dataclasses
import re
import tempfile
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AwareDatetime, Field, TypeAdapter, ValidationError

from dalisuite.common.files import value_sha256, write_json
from dalisuite.errors import InputError
from dalisuite.formats import versioned

T = TypeVar("T")
FORMAT_VERSION = 1
_FILE = re.compile(r"\d{4}-\d\d-\d\dT\d{6}Z-[0-9a-f]{6}(?P<accepts>\.accepted)?\.json")
_Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Score:
    """One run. A figure that it does not have is None."""

    seed: int
    test_accuracy: _Share | None = None
    test_samples: Annotated[int, Field(gt=0)] | None = None
    images_per_s: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    others_share: _Share = 0.0
    reason: str = ""
    """Why it fails."""


@dataclass(frozen=True)
class Result:
    """One experiment, on one night and one kind of machine."""

    experiment: str
    machine: dict[str, str]
    """Empty if no run got far enough to record it."""
    scores: Annotated[list[Score], Field(min_length=1)]
    facts: dict[str, str]
    """By the keys of `provenance.tsv`, without the packages."""
    packages: dict[str, str]

    @property
    def failed(self) -> bool:
        return any(score.reason for score in self.scores)


@dataclass(frozen=True)
class Night:
    name: str
    at: AwareDatetime
    host: str
    results: Annotated[list[Result], Field(min_length=1)]
    configfiles: tuple[str, ...] = ()
    problem: str = ""
    """A failure that belongs to no one run."""

    @property
    def date(self) -> str:
        return f"{self.at:%Y-%m-%d}"


@dataclass(frozen=True)
class Acceptance:
    night: str
    experiment: str


@dataclass(frozen=True)
class History:
    nights: list[Night]
    """Oldest first."""
    accepted: frozenset[Acceptance] = frozenset()


_NIGHT, _ACCEPTED = TypeAdapter(Night), TypeAdapter(list[Acceptance])


def new_name(at: datetime) -> str:
    """The random end keeps two machines' files apart."""
    return f"{at:%Y-%m-%dT%H%M%SZ}-{uuid.uuid4().hex[:6]}"


def require_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"cannot write to {folder} ({error.strerror}); name another folder with --history"
        ) from None


def write_night(folder: Path, night: Night) -> Path:
    stored, lists = _NIGHT.dump_python(night, mode="json"), {}
    for result in stored["results"]:  # the experiments of an image share one list
        key = value_sha256(result["packages"])[:12]
        lists[key], result["packages"] = result["packages"], key
    path = folder / f"{night.name}.json"
    write_json(path, {"format_version": FORMAT_VERSION, **stored, "packages": lists})
    return path


def write_acceptance(folder: Path, accepted: list[Acceptance]) -> Path:
    path = folder / f"{new_name(datetime.now(UTC))}.accepted.json"
    entries = list(map(dataclasses.asdict, accepted))
    write_json(path, {"format_version": FORMAT_VERSION, "accepted": entries})
    return path


def read_history(folder: Path) -> History:
    """A folder that is not there yet is an empty history. Files of other names are passed over."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder; name another with --history")
    nights, accepted = [], set()
    for path in sorted(folder.iterdir()) if folder.exists() else ():
        if (match := _FILE.fullmatch(path.name)) and match["accepts"]:
            accepted.update(_read(path, lambda kept: _ACCEPTED.validate_python(kept["accepted"])))
        elif match:
            nights.append(_read(path, _night))
    return History(sorted(nights, key=lambda night: night.at), frozenset(accepted))


def _night(stored: Any) -> Night:
    results = [{**r, "packages": stored["packages"][r["packages"]]} for r in stored["results"]]
    return _NIGHT.validate_python({**stored, "results": results})


def _read(path: Path, build: Callable[[Any], T]) -> T:
    def briefly(stored: Any) -> T:
        try:
            return build(stored)
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None

    if re.search(rb"^<{7}( |\r?$)", path.read_bytes(), re.MULTILINE):
        raise InputError(f"{path} holds git's conflict markers; keep one side, and remove them")
    return versioned.read(path, FORMAT_VERSION, briefly, "restore it, or move it out of the folder")
