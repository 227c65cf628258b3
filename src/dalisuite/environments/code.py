"""The code that runs in an image. Jobs get a copy, and never the host's site-packages."""

import functools
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from dalisuite.common.files import file_sha256, replacing, value_sha256, write_text
from dalisuite.environments import cache
from dalisuite.formats.experiments import Experiment
from dalisuite.paths import AUDIT, PACKAGE, cache_dir

_IMPORT = re.compile(r"^ *from dalisuite([\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_LAUNCHER = '''"""`python THIS_FOLDER ARGS` is `python ARGS` with this folder on the path."""
import os
import runpy
import sys

# Keras writes its settings under HOME, which is the user's working folder.
os.environ.setdefault("KERAS_HOME", os.path.dirname(os.path.abspath(__file__)))
if sys.argv[1] == "-m":
    del sys.argv[:2]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
else:
    del sys.argv[0]
    sys.path.append(os.path.dirname(os.path.abspath(sys.argv[0])))
    runpy.run_path(sys.argv[0], run_name="__main__")
'''


def kind_of(experiment: Experiment) -> str:
    """Experiments of one kind run the same code."""
    if experiment.is_program:
        return "program"
    return f"{experiment.framework}-pretrained" if experiment.pretrained else experiment.framework


@functools.cache
def _files(kind: str) -> dict[str, Path]:
    """By their paths in the copy. Only programs are watched, so only they get `daliaudit`."""
    modules = {PACKAGE: _modules(kind)}
    if kind in ("all", "program"):
        modules[AUDIT] = set(AUDIT.rglob("*.py"))
    return {str(file.relative_to(top.parent)): file for top in modules for file in modules[top]}


def _modules(kind: str) -> set[Path]:
    """The entry point and all that it imports, which the layers keep free of the host's code."""
    if kind == "all":
        return set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("_project/**/*.py"))
    framework, _, pretrained = kind.partition("-")
    training = PACKAGE / "in_image/training"
    backbones = set(training.glob("pretrained/*.py"))
    waiting = {training / "__main__.py", training / f"{framework}/train.py", *backbones}
    if kind == "program":
        waiting = {*PACKAGE.glob("in_image/programs/**/*.py"), PACKAGE / "loading/__init__.py"}
    left_out = set() if pretrained else backbones
    found: set[Path] = set()
    while waiting := waiting - found - left_out:
        found |= waiting
        waiting = {module for file in waiting for module in _imported(file)}
    return found


def _imported(file: Path) -> Iterator[Path]:
    """The package imports its own modules in one way alone, as `from dalisuite.A import B`."""
    yield file.with_name("__init__.py")
    for module, names in _IMPORT.findall(file.read_text(encoding="utf-8")):
        for name in ("", *re.findall(r"\w+", names)):
            place = PACKAGE.joinpath(*module.split("."), name)
            yield from filter(Path.is_file, [place.with_suffix(".py"), place / "__init__.py"])


@functools.cache
def code_digest(kind: str) -> str:
    files = {name: file_sha256(file) for name, file in _files(kind).items()}
    del files["dalisuite/__init__.py"]  # a new version's number makes no run stale
    return value_sha256([files, _LAUNCHER])


def code_folder(kind: str) -> str:
    return f"resources/code/{kind}-{code_digest(kind)[:12]}"


def stage_code(kind: str, folder: Path) -> None:
    for name, file in _files(kind).items():
        with replacing(folder / name) as scratch:
            shutil.copyfile(file, scratch)
    write_text(folder / "__main__.py", _LAUNCHER)


def shared_code() -> Path:
    """The whole package, in the cache, for what a person starts in an image."""
    folder = cache_dir() / f"code/all-{code_digest('all')[:12]}"
    return cache.ensure(folder, functools.partial(stage_code, "all"))
