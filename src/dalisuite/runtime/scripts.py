"""Run a user's own Python in one of the images, with `dalisuite.loading` on its path."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from dalisuite.errors import InputError
from dalisuite.runtime import apptainer, machine
from dalisuite.runtime.build import ensure_image
from dalisuite.runtime.code import code_digest, code_folder, stage_code
from dalisuite.runtime.images import choose_image


def python_command(name: str, arguments: Sequence[str]) -> list[str]:
    if name not in ("flax", "paxml", "peers"):
        raise InputError(f"there is no image {name!r}; choose flax, paxml or peers")
    script = Path(arguments[0])
    if arguments[0] != "-m" and not script.is_file():
        raise InputError(f"{script} is not a file; give a script, or -m and a module")
    use_gpu = name != "peers" and bool(machine.visible_gpus())
    image = choose_image(name, "cuda" if use_gpu else "cpu", None)
    with contextlib.redirect_stdout(sys.stderr):
        path = ensure_image(image)
    framework = "paxml" if name == "paxml" else "flax"
    code = Path(code_folder(framework, code_digest(framework)))
    if not (code / "__main__.py").exists():
        stage_code(framework, code)
    flags = ["--nv"] if use_gpu else []
    if script.is_file() and not script.resolve().is_relative_to(Path.cwd()):
        flags.append(f"--bind={script.resolve().parent}")
        arguments = [str(script.resolve()), *arguments[1:]]
    os.environ.update(apptainer.passed_variables())
    return [*apptainer.exec_command(path, *flags), *image.python, str(code), *arguments]
