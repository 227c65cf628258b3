"""What goes into each Python process of a program. Nothing here imports DALI before it does."""

import functools
import importlib.util
import json
import os
import subprocess
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dalisuite.formats.runs import cause_of
from dalisuite.jobs import notes
from dalisuite.jobs.failures import place_of, words_of
from dalisuite.jobs.reads import Reads
from dalisuite.programs import stand_in

Step = Callable[[Any], None]
JOB = "DALISUITE_JOB"
"""Only a job sets it, and `python`, `shell` and `kernel` do not."""


def install() -> None:
    reads, on_dali, on_plugin = _reads(), list[Step](), list[Step]()
    if os.environ.get("DALISUITE_STAND_IN") == "1":
        stand_in.on_use = functools.partial(notes.add, reads.run, "stand_in") if reads else None
        on_dali.append(stand_in.for_pipelines)
        on_plugin.append(stand_in.for_iterators)
    if reads:
        reads.listen()
        sys.excepthook = _raised
        is_watched = json.loads(os.environ[JOB])[0]
        on_dali.append(lambda dali: _watcher().watch_pipelines(dali, reads))
        on_plugin += [lambda plugin: _watcher().watch_iterators(plugin, reads.run)] * is_watched
    steps = {"nvidia.dali": on_dali, "nvidia.dali.plugin.jax.iterator": on_plugin}
    sys.meta_path.insert(0, _AfterImport(steps))  # type: ignore[arg-type]


def note_error(error: BaseException, cell: str = "") -> None:
    """`cell` names the place in a notebook."""
    if not (reads := _reads()):
        return
    frames = traceback.extract_tb(error.__traceback__)
    if cell and (lines := [frame.lineno for frame in frames if "ipykernel_" in frame.filename]):
        cell += f" line {lines[0]}"
    place = ", ".join(filter(None, [cell, place_of(error, reads)]))
    notes.add(
        reads.run,
        "raised",
        text=": ".join(filter(None, [place, words_of(error)])),
        cause=cause_of(error).value,
        is_of_child=isinstance(error, subprocess.CalledProcessError),
    )


def _raised(kind: Any, error: BaseException, trace: Any) -> None:
    note_error(error)
    sys.__excepthook__(kind, error, trace)


def _reads() -> Reads | None:
    if not os.environ.get(JOB):
        return None
    _, run, working, *rest = json.loads(os.environ[JOB])
    return Reads(Path(run), Path(working), *rest)


def _watcher() -> Any:
    from dalisuite.programs import watcher  # it needs NumPy, which a program sets up first

    return watcher


class _AfterImport:
    def __init__(self, steps: dict[str, list[Step]]) -> None:
        self._steps, self._finding = steps, set[str]()

    def find_spec(self, name: str, *_: Any) -> Any:
        if name not in self._steps or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._finding.remove(name)
        if spec and spec.loader:
            spec.loader.exec_module = functools.partial(self._load, spec.loader.exec_module)
        return spec

    def _load(self, execute: Step, module: Any) -> None:
        execute(module)
        for step in self._steps[module.__name__]:
            try:
                step(module)
            except AttributeError as error:  # another DALI, in which the program may still work
                print(f"dalisuite does not know this DALI's inside: {error}", file=sys.stderr)
                if step.__module__ == stand_in.__name__:
                    stand_in.used()
