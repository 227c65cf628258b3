"""The commands that a red night offers as its next steps."""

import functools
import json
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import VERSION_PATTERN

from dalisuite.formats.findings import Finding, fault
from dalisuite.history.events import Event
from dalisuite.paths import PROJECT
from dalisuite.regressions.differences import Change

_VERSION = re.compile(VERSION_PATTERN, re.VERBOSE | re.IGNORECASE)


@dataclass(frozen=True)
class NextSteps:
    """They work from the folder in which `nightly` was started."""

    folder: Path = Path()
    history: Path | None = None
    config: Sequence[str] = ()

    def to_accept(self, experiment: str) -> Finding:
        history = ["--history", str(self.history)] if self.history else []
        command = self._line(["nightly", "--accept", experiment, *history])
        return fault("unaccepted", "command", command=command)

    def to_test(self, event: Event) -> Iterator[Finding]:
        result, files = event.entry.result, event.entry.night.configfiles
        options = ["--configfile", *(str(self.folder / file) for file in files)] if files else []
        seeds = ",".join(str(score.seed) for score in result.scores)
        select = json.dumps([result.experiment])
        options += ["--config", *self.config, f"select={select}", f"seeds=[{seeds}]"]
        found = event.changes
        moved = [change for change in found if change.key.startswith("packages.")]
        if search := _search(moved):
            yield fault("changed", "bisect", command=self._line(["bisect", *search, *options]))
        elif earlier := [f"{_name(each)}=={each.old}" for each in moved if _is_release(each)]:
            yield fault("changed", "try", command=self._line(["try", *earlier, *options]))
        for change in found:
            if change.key == "made.commit" and change.old and change.new:
                words = ["git", "-C", str(self.folder), "diff", change.old[:12], change.new[:12]]
                yield fault("changed", "commit", command=shlex.join(words))

    def _line(self, words: list[str]) -> str:
        directory = [] if self.folder == Path() else ["--directory", str(self.folder)]
        return shlex.join([_program(), *words, *directory])


@functools.cache
def _program() -> str:
    """As the user starts it: a checkout's `suite`, or the script that pip installed."""
    path = PROJECT / "suite"
    if not path.exists():
        path = Path(sys.executable).with_name("dalisuite")
    if shutil.which(path.name) == str(path) or not path.exists():
        return path.name
    return f"./{path.relative_to(Path.cwd())}" if path.is_relative_to(Path.cwd()) else str(path)


def _name(change: Change) -> str:
    return change.key.removeprefix("packages.")


def _is_release(change: Change) -> bool:
    """Of a package on an index, from one version to another."""
    versions = change.old or "", change.new or ""
    return "." not in _name(change) and all(map(_VERSION.fullmatch, versions))


def _search(moved: list[Change]) -> list[str]:
    """If one package moved. Those released together, such as jax and jaxlib, count as one."""
    if len({(change.old, change.new) for change in moved}) != 1:
        return []
    lead = min(moved, key=lambda change: len(change.key))
    if not (_is_release(lead) and all(change.key.startswith(lead.key) for change in moved)):
        return []
    return [_name(lead), "--good", str(lead.old), "--bad", str(lead.new)]
