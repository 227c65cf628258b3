"""Run Python, a shell or a Jupyter kernel in an image, with `dalisuite.loading` at hand."""

import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from dalisuite.common.files import write_json
from dalisuite.common.hardware import gpu_variables
from dalisuite.environments import apptainer, machine
from dalisuite.environments.build import ensure_image
from dalisuite.environments.code import shared_code
from dalisuite.environments.images import Image, with_packages
from dalisuite.environments.installers import tool
from dalisuite.environments.layers import ensure_layer
from dalisuite.environments.resolver import lock_stacks
from dalisuite.paths import AUDIT, PACKAGE, cache_dir

# The image has its own of these, or Apptainer mounts them.
_SYSTEM = """/bin /boot /dev /etc /lib /lib32 /lib64 /libx32 /proc /run /sbin /sys /tmp /usr /var
    /opt /opt/env /environment /singularity""".split()


def enter(image: Image, program: Sequence[str], folders: Sequence[Path] = ()) -> NoReturn:
    """With no GPU, the stand-in serves what a person starts here."""
    command = command_in(image, program, folders)
    apptainer.pass_in({"PS1": rf"({image.name}) \w \$ "})
    os.environ.setdefault("APPTAINERENV_APPEND_PATH", "/usr/bin")  # for `sh`
    if image.flavour == "cpu" and os.getenv("DALISUITE_STAND_IN") != "0":
        code = shared_code()
        apptainer.pass_in({"PYTHONPATH": f"{code}/daliaudit/site:{code}", "DALISUITE_STAND_IN": 1})
        apptainer.pass_in({"DALIAUDIT_INSTALL": "dalisuite.in_image.programs.hooks"})
    os.execv(command[0], command)


def command_in(image: Image, program: Sequence[str], folders: Sequence[Path] = ()) -> list[str]:
    """It sees every folder but the system's, and `folders` too. This sets its variables."""
    apptainer.put_on_path(tool("apptainer"))
    with contextlib.redirect_stdout(sys.stderr):
        if image.packages and not Path(image.lock).exists():
            lock_stacks([image])
            image = with_packages(image.base, image.packages)
        path = ensure_image(image)
        if image.has_layer:
            layer = ensure_layer(image, path)
            program, folders = ["/bin/sh", str(layer / "enter"), *program], [*folders, layer]
    code = shared_code()
    apptainer.pass_in(apptainer.passed_variables())
    apptainer.pass_in({"PYTHONPATH": code, "PYTHONNOUSERSITE": 1, "KERAS_HOME": code})
    tops = filter(_is_shared, [*Path("/").glob("[!.]*"), *Path("/opt").glob("*")])
    flags = [f"--pwd={Path.cwd()}", *apptainer.binds([*tops, code, Path.cwd(), *folders])]
    if image.flavour != "cpu" and machine.visible_gpus():
        flags.append("--nv")
        apptainer.pass_in(gpu_variables(os.getenv("APPTAINERENV_XLA_FLAGS", "")))
    home = Path.home() if Path.home().is_dir() else Path.cwd()
    return [*apptainer.exec_command(path, *flags, home=home), *program]


def register_kernel(image: Image) -> Path:
    """Tell the user's Jupyter how to start a kernel in the image."""
    from jupyter_core.paths import jupyter_data_dir

    command_in(image, [])  # Jupyter would not wait for a build
    name = image.name
    launcher = [sys.executable, "-P", "-m", "dalisuite", "kernel", name]
    spec = {
        "argv": [*launcher, "-f", "{connection_file}"],
        "display_name": f"dalisuite ({name})",
        "language": "python",
        "interrupt_mode": "message",
        "env": {
            "PYTHONPATH": f"{PACKAGE.parent}:{AUDIT.parent}",
            "DALISUITE_CACHE": str(cache_dir()),
        },
    }
    folder = Path(jupyter_data_dir(), "kernels", f"dalisuite-{name}")
    write_json(folder / "kernel.json", spec)
    return folder


def _is_shared(folder: Path) -> bool:
    return str(folder) not in _SYSTEM and os.access(folder, os.X_OK) and folder.is_dir()
