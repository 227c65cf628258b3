"""Python imports this as it starts, so it reaches a program and all of its children."""

import importlib.machinery
import importlib.util
import os
import sys

_HERE = os.path.dirname(__file__)


def _load(name: str, folders: list[str]) -> None:
    spec = importlib.machinery.PathFinder.find_spec(name, folders)
    if spec and spec.loader:
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


if sys.version_info >= (3, 10):  # noqa: UP036, since the program may start any other Python
    # By its path, since the program's Python may be of an environment that lacks the package.
    _load("daliaudit", [os.path.dirname(os.path.dirname(_HERE))])
    importlib.import_module("daliaudit.hooks").install()

# This file hides the one that the environment may have.
_load(__name__, sys.path[sys.path.index(_HERE) + 1 :])
