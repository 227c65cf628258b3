"""A history on disk: a file for each night and for each acceptance. None is ever rewritten."""

import re
import tempfile
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from sys import intern
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import AwareDatetime, Field, TypeAdapter, ValidationError

from dalisuite.common.files import value_sha256, write_json
from dalisuite.errors import InputError
from dalisuite.formats import migrations, versioned
from dalisuite.formats.findings import Finding
from dalisuite.regressions.results import Result

T = TypeVar("T")
FORMAT_VERSION = 2
_FILE = re.compile(r"\d{4}-\d\d-\d\dT\d{6}Z-[0-9a-f]{6}(?P<accepts>\.accepted)?\.json")


@dataclass(frozen=True)
class Night:
    name: str
    at: AwareDatetime
    host: str
    results: Annotated[list[Result], Field(min_length=1)]
    configfiles: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    """Those that belong to no one run."""
    number: int = 0
    """One more than that of the last night that it saw. It orders nights, whatever the clock."""
    is_start: bool = False
    """It begins a new baseline."""
    unselected: tuple[str, ...] = ()
    """The experiments that a `select` on the command line left out."""

    @property
    def date(self) -> str:
        return f"{self.at:%Y-%m-%d}"


class Acceptance(NamedTuple):
    night: str
    experiment: str


@dataclass(frozen=True)
class History:
    nights: list[Night]
    """Oldest first."""
    accepted: frozenset[Acceptance] = frozenset()

    @property
    def times(self) -> list[str]:
        """The date of each night, with its time where several share it."""
        days = Counter(night.date for night in self.nights)
        return [
            night.date if days[night.date] == 1 else f"{night.at:%Y-%m-%d %H:%M:%S}"
            for night in self.nights
        ]


_NIGHT, _ACCEPTED = TypeAdapter(Night), TypeAdapter(list[Acceptance])
_FINDINGS = TypeAdapter(tuple[Finding, ...])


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
    entries = [each._asdict() for each in accepted]
    write_json(path, {"format_version": FORMAT_VERSION, "accepted": entries})
    return path


def read_history(folder: Path) -> History:
    """A folder that is not there yet is an empty history. Files of other names are passed over."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder; name another with --history")
    nights, accepted, shared = [], set(), dict[str, Any]()
    for path in sorted(folder.iterdir()) if folder.exists() else ():
        if (match := _FILE.fullmatch(path.name)) and match["accepts"]:
            accepted.update(_read(path, lambda kept: _ACCEPTED.validate_python(kept["accepted"])))
        elif match:
            nights.append(_read(path, lambda stored: _night(stored, shared)))
    nights.sort(key=lambda night: (night.number, night.at))
    return History(nights, frozenset(accepted))


def _night(stored: Any, shared: dict[str, Any]) -> Night:
    """What repeats from night to night is held once, since years of copies would take gigabytes."""
    stored = migrations.night(stored)
    for result in stored["results"]:
        key = result["packages"]
        result["packages"] = shared.setdefault(key, stored["packages"][key])
        result["facts"] = {intern(name): intern(text) for name, text in dict.items(result["facts"])}
        for score in result["scores"]:
            if (key := str(score["findings"])) not in shared:
                shared[key] = _FINDINGS.validate_python(score["findings"])
            score["findings"] = shared[key]
    return _NIGHT.validate_python(stored)


def _read(path: Path, build: Callable[[Any], T]) -> T:
    def briefly(stored: Any) -> T:
        try:
            return build(stored)
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None

    if re.search(rb"\n<{7}\s", b"\n" + path.read_bytes()):
        raise InputError(f"{path} holds git's conflict markers; keep one side, and remove them")
    return versioned.read(path, FORMAT_VERSION, briefly, "restore it, or move it out of the folder")
