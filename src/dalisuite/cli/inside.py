"""The commands `python`, `shell` and `kernel`."""

import sys
from pathlib import Path
from typing import Any

from dalisuite.cli.parser import argument, command
from dalisuite.errors import InputError
from dalisuite.paths import PROJECT

_IMAGES = ("flax", "paxml", "peers")


@command("python", usage="flax|paxml|peers [ARGS...]", rest="ARGS go to Python.")
def python_in_image(rest: list[str]) -> None:
    """Run Python in an image."""
    from dalisuite.environments.inside import enter

    if not rest:
        raise InputError("python needs an image, as in `python flax train.py`")
    enter(_image(rest[0]), ["python3", *rest[1:]])


@command("shell", usage="flax|paxml|peers [ARGS...]", rest="ARGS go to Bash.")
def shell(rest: list[str]) -> None:
    """Open a shell in an image."""
    from dalisuite.environments.inside import enter

    if not rest:
        raise InputError("shell needs an image, as in `shell flax`")
    enter(_image(rest[0]), ["bash", "--norc", *rest[1:]])  # .bashrc is the host's


@command(
    "kernel",
    argument("image", help="flax, paxml or peers"),
    argument("-f", dest="connection", type=Path, help="start it, as Jupyter does"),
)
def kernel(image: str, connection: Path | None) -> None:
    """Give your Jupyter a kernel that runs in an image."""
    from dalisuite.environments.inside import enter, register_kernel

    if connection:
        file = connection.resolve()
        enter(
            _image(image), ["python3", "-m", "ipykernel_launcher", "-f", str(file)], [file.parent]
        )
    folder = register_kernel(_image(image))
    print(f"Wrote {folder}. In Jupyter, choose the kernel 'dalisuite ({image})'.")


def _image(name: str) -> Any:
    """With the `images.packages` of the current folder's last run."""
    from dalisuite.config.origin import read_origin
    from dalisuite.config.resolving import resolve
    from dalisuite.environments import images, machine, pins

    if name not in _IMAGES:
        raise InputError(f"there is no image {name!r}; choose from {', '.join(_IMAGES)}")
    pins.require_locked(PROJECT / "envs")
    origin = read_origin(Path())
    packages: list[str] = []
    if origin and "packages" in (origin.config.get("images") or {}):
        packages = getattr(resolve(origin.config).images.packages, name, [])
    if packages:
        print(f"With {' '.join(packages)}, as in this folder's last run", file=sys.stderr)
    flavour = "cuda" if name != "peers" and machine.visible_gpus() else "cpu"
    return images.choose_image(name, flavour, None, packages)
