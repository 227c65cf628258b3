"""The command `init`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from dalisuite.errors import InputError
from dalisuite.paths import PROJECT


def init(path: Annotated[Path, typer.Argument()] = Path("dalisuite.yaml")) -> None:
    """Write a commented config to start from."""
    import shlex

    from dalisuite.common.files import write_text

    path = path / "dalisuite.yaml" if path.is_dir() else path
    if os.path.lexists(path):
        raise InputError(f"{path} exists already; name another file, or remove it")
    write_text(path, (PROJECT / "config" / "starter.yaml").read_text(encoding="utf-8"))
    print(f"Wrote {path}. Edit it, then: dalisuite run --configfile {shlex.quote(str(path))}")
