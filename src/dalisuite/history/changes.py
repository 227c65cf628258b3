"""What differs between two nights of an experiment."""

import json
import shlex
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from dalisuite.history.nights import Night, Result

_ORDER = ("packages", "variables", "machine", "hashes", "settings", "made")
_MAY_BE_UNKNOWN = (
    *("packages.", "packages.conda.", "hashes.data.", "hashes.read_files"),
    *("machine.", "pretrained."),
)


@dataclass(frozen=True)
class Change:
    key: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        return f"{self.key}: {self.old or 'none'} -> {self.new or 'none'}"


def changes(old: Result, new: Result) -> list[Change]:
    """The likeliest causes first."""
    if old.facts == new.facts and old.packages == new.packages:
        return []
    sides = [
        r.facts | {f"packages.{name}": v for name, v in r.packages.items()} for r in (old, new)
    ]
    # What a crashed run did not record has not changed for that.
    unknown = tuple(
        start
        for result, side in zip((old, new), sides, strict=True)
        for start in _MAY_BE_UNKNOWN
        if not result.machine and not any(key.startswith(start) for key in side)
    )
    keys = {key for key, _ in sides[0].items() ^ sides[1].items() if not key.startswith(unknown)}
    if any(key.startswith("packages.") for key in keys):
        keys.discard("hashes.image")
    return [Change(key, sides[0].get(key), sides[1].get(key)) for key in sorted(keys, key=_rank)]


def _rank(key: str) -> tuple[int, str]:
    section = key.partition(".")[0]
    return _ORDER.index(section) if section in _ORDER else len(_ORDER), key


def bisect_command(found: list[Change], night: Night, result: Result) -> str | None:
    """If one package moved. Those released together, such as jax and jaxlib, count as one."""
    moved = [change for change in found if change.key.startswith("packages.")]
    if len({(change.old, change.new) for change in moved}) != 1:
        return None
    lead = min(moved, key=lambda change: len(change.key))
    name = lead.key.removeprefix("packages.")
    if "." in name or not all(change.key.startswith(lead.key) for change in moved):
        return None
    try:
        good, bad = Version(lead.old or ""), Version(lead.new or "")
    except InvalidVersion:
        return None
    words = ["dalisuite", "bisect", name, "--good", str(good), "--bad", str(bad)]
    words += ["--configfile", *night.configfiles] if night.configfiles else []
    seeds = ",".join(str(score.seed) for score in result.scores)
    select = json.dumps([result.experiment])
    return shlex.join([*words, "--config", f"select={select}", f"seeds=[{seeds}]"])
