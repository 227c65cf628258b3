"""The code that runs in an image. Jobs get a copy, and never the host's site-packages."""

import functools
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dalisuite.common.files import file_sha256, replacing, value_sha256, write_text
from dalisuite.formats.plans import is_program
from dalisuite.paths import PACKAGE, cache_dir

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


def kind_of(experiment: Mapping[str, Any]) -> str:
    """Experiments of one kind run the same code."""
    if is_program(experiment):
        return "program"
    return experiment["framework"] + "-pretrained" * ("pretrained" in experiment)


@functools.cache
def _files(kind: str) -> list[Path]:
    """The entry point and all that it imports, which the layers keep free of the host's code."""
    if kind == "all":
        return sorted(set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("_project/**/*.py")))
    framework, _, pretrained = kind.partition("-")
    waiting = [PACKAGE / "training/__main__.py", PACKAGE / f"training/{framework}/train.py"]
    if kind == "program":
        waiting = [*PACKAGE.glob("programs/**/*.py"), PACKAGE / "loading/__init__.py"]
    backbones = set(PACKAGE.glob("training/pretrained/*.py"))
    waiting += backbones if pretrained else ()
    found = set()
    while waiting:
        if (file := waiting.pop()) not in found and (pretrained or file not in backbones):
            found.add(file)
            waiting += _imported(file)
    return sorted(found)


def _imported(file: Path) -> Iterator[Path]:
    """The package imports its own modules in one way alone, as `from dalisuite.A import B`."""
    yield file.with_name("__init__.py")
    for module, names in _IMPORT.findall(file.read_text(encoding="utf-8")):
        for name in ("", *re.findall(r"\w+", names)):
            place = PACKAGE.joinpath(*module.split("."), name)
            yield from filter(Path.is_file, [place.with_suffix(".py"), place / "__init__.py"])


@functools.cache
def code_digest(kind: str) -> str:
    files = {str(file.relative_to(PACKAGE)): file_sha256(file) for file in _files(kind)}
    del files["__init__.py"]  # a new version's number makes no run stale
    return value_sha256([files, _LAUNCHER])


def code_folder(kind: str) -> str:
    return f"resources/code/{kind}-{code_digest(kind)[:12]}"


def stage_code(kind: str, folder: Path) -> None:
    for file in _files(kind):
        with replacing(folder / file.relative_to(PACKAGE.parent)) as scratch:
            shutil.copyfile(file, scratch)
    write_text(folder / "__main__.py", _LAUNCHER)


def shared_code() -> Path:
    """The whole package, in the cache, for what a person starts in an image."""
    folder = cache_dir() / "code" / f"all-{code_digest('all')[:12]}"
    if not (folder / "__main__.py").exists():
        stage_code("all", folder)
    return folder
