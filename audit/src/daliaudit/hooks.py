"""How the audit gets into a process, and around DALI's functions."""

import functools
import importlib
import importlib.util
import inspect
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from daliaudit import evidence

INSTALL = "DALIAUDIT_INSTALL"
"""The variable that lists the modules whose `install()` each process calls as it starts."""
SITE = str(Path(__file__).parent / "site")
"""On `PYTHONPATH`, this folder makes each process do that."""
STAND_IN, COLLECTING = "daliaudit.stand_in", "daliaudit.collecting"
RANK, RANKS = "DALIAUDIT_RANK", "DALIAUDIT_RANKS"
"""The variables that `check` sets, as it plays each rank in turn."""
Step = Callable[[Any], None]


def variables(
    folder: str | Path, modules: Sequence[str] = (STAND_IN, COLLECTING)
) -> dict[str, str]:
    """With these in its environment, a Python process and its children leave evidence."""
    others = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return {
        evidence.FOLDER: os.path.abspath(folder),
        INSTALL: ",".join(modules),
        "PYTHONPATH": os.pathsep.join([SITE, *(path for path in others if path not in ("", SITE))]),
    }


def install() -> None:
    for name in filter(None, os.environ.get(INSTALL, "").split(",")):
        importlib.import_module(name).install()


@contextmanager
def recording(folder: str | Path) -> Iterator[None]:
    """Audit this process, and the children that it starts meanwhile. The wrappers stay."""
    with environment(variables(folder)):
        install()
        yield


@contextmanager
def environment(wanted: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in wanted}
    try:
        _set(wanted)
        yield
    finally:
        _set(before)


def _set(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def note_failure(error: Exception) -> None:
    """The program goes on, whatever went wrong in the audit."""
    with suppress(OSError):
        print(f"daliaudit failed, and the program goes on: {error!r}", file=sys.stderr)
        evidence.write(evidence.Failure(repr(error)))


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Put a function in the place of another, which it gets as its first argument."""
    original = getattr(owner, name)

    def replace(wrapper: Callable[..., Any]) -> None:
        @functools.wraps(original)
        def wrapped(*arguments: Any, **named: Any) -> Any:
            return wrapper(original, *arguments, **named)

        with suppress(ValueError):  # DALI reads signatures, and compiled functions have none
            wrapped.__signature__ = inspect.signature(original)  # type: ignore[attr-defined]
        setattr(owner, name, wrapped)

    return replace


def after_import(name: str, step: Step) -> None:
    """Call `step` with a module once the program has imported it."""
    if name in sys.modules:
        _take(step, sys.modules[name])
        return
    _FINDER.steps[name].append(step)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def _take(step: Step, module: ModuleType) -> None:
    try:
        step(module)
    except Exception as error:  # another version's inside, with which the program may still work
        note_failure(error)


class _Finder:
    """Finds nothing itself. It adds the steps to the loader that another finder chose."""

    def __init__(self) -> None:
        self.steps: dict[str, list[Step]] = defaultdict(list)
        self._finding: set[str] = set()

    def find_spec(self, name: str, *_: Any) -> Any:
        if name not in self.steps or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._finding.remove(name)
        if spec and spec.loader:
            spec.loader.exec_module = functools.partial(self._load, spec.loader.exec_module)
        return spec

    def _load(self, execute: Step, module: ModuleType) -> None:
        execute(module)
        for step in self.steps.pop(module.__name__, []):
            _take(step, module)


_FINDER = _Finder()
