"""What changed between two results?"""

from collections.abc import Mapping
from dataclasses import dataclass

from dalisuite.environments.variables import is_comparable
from dalisuite.regressions.results import Result

_LIKELIEST_FIRST = ("variables", "backend", "machine", "hashes", "settings", "pretrained", "made")
_KNOWN_ONLY_AFTER_A_RUN = ("backend", "machine.", "hashes.data.", "hashes.read_", "pretrained.")


@dataclass(frozen=True)
class Change:
    key: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        """The value of a variable that may be a password is never shown."""
        hidden = [value.startswith("hidden ") for value in (self.old, self.new) if value]
        if not any(hidden):
            return f"{self.key}: {self.old or 'none'} -> {self.new or 'none'}"
        if not (self.old and self.new):
            return f"{self.key}: {'set' if self.new else 'unset'}"
        is_known = all(hidden) and is_comparable(self.old, self.new)
        return f"{self.key}: {'another value' if is_known else 'cannot be compared'}"


def changes(old: Result, new: Result) -> list[Change]:
    """The likeliest causes come first. What a crashed run did not record has not changed."""
    packages, facts = _differing(old.packages, new.packages), _differing(old.facts, new.facts)
    if not all(any(score.machine for score in side.scores) for side in (old, new)):
        unknown = (*_KNOWN_ONLY_AFTER_A_RUN, "conda.")
        packages, facts = (
            [each for each in found if (each.old and each.new) or not each.key.startswith(unknown)]
            for found in (packages, facts)
        )
    facts = [each for each in facts if each.key != "machine.cpuid" or (each.old and each.new)]
    fewer, more = sorted([len(old.packages), len(new.packages)])
    if fewer < more / 2:  # it lists only the main libraries, or nothing
        packages = [each for each in packages if each.old and each.new]
    if packages:
        facts = [each for each in facts if each.key != "hashes.image"]
    named = [Change(f"packages.{each.key}", each.old, each.new) for each in packages]
    return named + sorted(facts, key=_rank)


def _differing(old: Mapping[str, str], new: Mapping[str, str]) -> list[Change]:
    keys = () if old is new else {key for key, _ in old.items() ^ new.items()}
    return [Change(key, old.get(key), new.get(key)) for key in sorted(keys)]


def _rank(change: Change) -> int:
    section = change.key.partition(".")[0]
    return _LIKELIEST_FIRST.index(section) if section in _LIKELIEST_FIRST else len(_LIKELIEST_FIRST)
