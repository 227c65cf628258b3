"""The code that runs in an image. Jobs get a copy, and never the host's site-packages."""

from __future__ import annotations

import shutil
from pathlib import Path

from dalisuite.files import file_sha256, value_sha256, write_text
from dalisuite.paths import PACKAGE

_LAUNCHER = '''"""`python THIS_FOLDER MODULE` is `python -m MODULE` with this folder on the path."""
import runpy
import sys

del sys.argv[0]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
'''


def _files(framework: str) -> list[Path]:
    patterns = ["errors.py", "files.py", "records.py", "loading/**/*.py", "training/*.py"]
    patterns.append(f"training/{framework}/**/*.py")
    return sorted(path.relative_to(PACKAGE) for glob in patterns for path in PACKAGE.glob(glob))


def code_digest(framework: str) -> str:
    return value_sha256({str(file): file_sha256(PACKAGE / file) for file in _files(framework)})


def stage_code(framework: str, folder: Path) -> None:
    for file in [Path("__init__.py"), *_files(framework)]:
        (folder / "dalisuite" / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(PACKAGE / file, folder / "dalisuite" / file)
    write_text(folder / "__main__.py", _LAUNCHER)
