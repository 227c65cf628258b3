"""A finding: what a check saw. It is stored as facts, and `kinds.sentence` puts it into words."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum

Fact = str | int | float | list[str] | None


class Level(str, Enum):
    FAULT = "fault"
    """The result is untrue, or data is lost or leaks. The run fails, or packing refuses."""
    WARNING = "warning"
    """It is worth knowing, and leaves the result true."""
    UNCHECKED = "unchecked"
    """It could not be looked at."""


@dataclass(frozen=True)
class Finding:
    kind: str
    level: Level
    case: str = ""
    """Which of its kind's sentences fits. With none, the fact `text` is all that is known."""
    facts: Mapping[str, Fact] = field(default_factory=dict)
    file: str | None = None
    """The user's own file, where it is known."""
    line: int | None = None


def fault(kind: str, case: str = "", /, **facts: Fact) -> Finding:
    return Finding(kind, Level.FAULT, case, facts)


def warning(kind: str, case: str = "", /, **facts: Fact) -> Finding:
    return Finding(kind, Level.WARNING, case, facts)


def unchecked(kind: str, case: str = "unchecked", /, **facts: Fact) -> Finding:
    return Finding(kind, Level.UNCHECKED, case, facts)


def each_once(findings: Iterable[Finding]) -> list[Finding]:
    unique: list[Finding] = []
    for finding in findings:
        if finding not in unique:  # facts cannot be hashed, and stored ones come in another order
            unique.append(finding)
    return unique
