"""Run Python, a shell or a Jupyter kernel in an image, with `dalisuite.loading` at hand."""

import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from dalisuite.common.files import write_json
from dalisuite.common.hardware import gpu_variables
from dalisuite.paths import PACKAGE, cache_dir
from dalisuite.runtime import apptainer, machine
from dalisuite.runtime.build import ensure_image
from dalisuite.runtime.code import shared_code
from dalisuite.runtime.images import Image, choose_image
from dalisuite.runtime.installers import tool
from dalisuite.runtime.layers import ensure_layer
from dalisuite.runtime.resolver import lock_stacks

# The image has its own of these, or Apptainer mounts them.
_SYSTEM = {
    *"/bin /boot /dev /etc /lib /lib32 /lib64 /libx32 /proc /run /sbin /sys /tmp /usr /var".split(),
    *("/opt", "/opt/env", "/environment", "/singularity"),
}


def enter(image: Image, program: Sequence[str], folders: Sequence[Path] = ()) -> NoReturn:
    """With no GPU, the stand-in serves what a person starts here."""
    command = command_in(image, program, folders)
    os.environ.setdefault("APPTAINERENV_APPEND_PATH", "/usr/bin")  # for `sh`
    if image.flavour == "cpu" and os.environ.get("DALISUITE_STAND_IN") != "0":
        path = [shared_code() / "dalisuite/programs/site", shared_code()]
        os.environ["APPTAINERENV_PYTHONPATH"] = os.pathsep.join(map(str, path))
        os.environ["APPTAINERENV_DALISUITE_STAND_IN"] = "1"
    os.execv(command[0], command)


def command_in(image: Image, program: Sequence[str], folders: Sequence[Path] = ()) -> list[str]:
    """It sees every folder but the system's, and `folders` too. This sets its variables."""
    apptainer.put_on_path(tool("apptainer"))
    with contextlib.redirect_stdout(sys.stderr):
        if image.packages and not Path(image.lock).exists():
            lock_stacks([image])
            image = choose_image(image.name, image.flavour, None, image.packages)
        path = ensure_image(image)
        if image.has_layer:
            layer = ensure_layer(image, path)
            program, folders = ["/bin/sh", str(layer / "enter"), *program], [*folders, layer]
    code = shared_code()
    variables = {"PYTHONPATH": code, "PYTHONNOUSERSITE": 1, "KERAS_HOME": code}
    variables["PS1"] = rf"({image.name}) \w \$ "
    os.environ.update(apptainer.passed_variables())
    os.environ.update({f"APPTAINERENV_{name}": str(value) for name, value in variables.items()})
    tops = [top for top in [*Path("/").glob("[!.]*"), *Path("/opt").glob("*")] if _is_shared(top)]
    flags = [f"--pwd={Path.cwd()}", *apptainer.binds([*tops, code, Path.cwd(), *folders])]
    if image.flavour != "cpu" and machine.visible_gpus():
        flags.append("--nv")
        needed = gpu_variables(os.environ.get("APPTAINERENV_XLA_FLAGS", ""))
        os.environ.update({f"APPTAINERENV_{name}": value for name, value in needed.items()})
    home = Path.home() if Path.home().is_dir() else Path.cwd()
    return [*apptainer.exec_command(path, *flags, home=home), *program]


def register_kernel(image: Image) -> Path:
    """Tell the user's Jupyter how to start a kernel in the image."""
    from jupyter_core.paths import jupyter_data_dir

    with contextlib.redirect_stdout(sys.stderr):
        command_in(image, [])  # Jupyter would not wait for a build
    name = image.name
    launcher = [sys.executable, "-P", "-m", "dalisuite", "kernel", name]
    spec = {
        "argv": [*launcher, "-f", "{connection_file}"],
        "display_name": f"dalisuite ({name})",
        "language": "python",
        "interrupt_mode": "message",
        "env": {"PYTHONPATH": str(PACKAGE.parent), "DALISUITE_CACHE": str(cache_dir())},
    }
    folder = Path(jupyter_data_dir(), "kernels", f"dalisuite-{name}")
    write_json(folder / "kernel.json", spec)
    return folder


def _is_shared(folder: Path) -> bool:
    return str(folder) not in _SYSTEM and os.access(folder, os.X_OK) and folder.is_dir()
