"""Why a run fails, or why its pass may say too little. docs/verdict.md lists the kinds."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from dalisuite.formats.runs import Cause, Record

Gate = StrEnum(
    "Gate",
    "MISSING CRASHED DAMAGED STALE DATA WEIGHTS LOGS INCOMPLETE NON_FINITE SAMPLES AUDIT BACKEND "
    "TAG FLOOR TABLES GPU",
)
Doubt = StrEnum(
    "Doubt",
    "CHANCE OVERLAP TWINS UNTESTED HOLD_OUT SHUFFLE MACHINE EPOCH PADDING SHARDS "
    "SOFTMAX STATISTICS DRAWN_ONCE FIXED_SEED UNSEEDED",
)


@dataclass(frozen=True)
class Reason:
    kind: Gate | Doubt | None
    """None for a warning of packing, which a manifest stores as a sentence."""
    text: str
    see: str = ""
    """Where to look for more."""
    cause: Cause | None = None
    """Of a crash."""

    @property
    def brief(self) -> str:
        return f"{_word(self.kind)}: {self.text}" if self.kind else self.text

    def __str__(self) -> str:
        return f"{self.brief} (see {self.see})" if self.see else self.brief


def of_job(record: Record | None) -> list[Reason]:
    """The warnings that a job left in its `run.json`. A later release may know more kinds."""
    kinds = {_word(kind): kind for kind in Doubt}
    stored = (record or {}).get("warnings", [])
    return [Reason(kinds.get(each["kind"]), each["text"]) for each in stored]


def as_cell(reasons: Iterable[Reason]) -> str:
    return "; ".join(map(str, reasons))


def warnings_in(cell: str) -> list[str]:
    """The sentences in a table's cell."""
    return list(filter(None, re.split(f"; (?=(?:{'|'.join(map(_word, Doubt))}): )", cell)))


def _word(kind: Gate | Doubt) -> str:
    return kind.replace("_", "-")
