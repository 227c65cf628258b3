"""The commands `python`, `shell` and `kernel`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from dalisuite.errors import InputError
from dalisuite.paths import PROJECT

Rest = Annotated[list[str] | None, typer.Argument(metavar="[ARGS]...")]
_IMAGES = ("flax", "paxml", "peers")


def python_in_image(arguments: Rest = None) -> None:
    """Run Python in an image. ARGS: flax, paxml or peers, then whatever Python takes."""
    from dalisuite.runtime.inside import enter

    if not arguments:
        raise InputError("python needs an image, as in `python flax train.py`")
    enter(_image(arguments[0]), ["python3", *arguments[1:]])


def shell(arguments: Rest = None) -> None:
    """Open a shell in an image. ARGS: flax, paxml or peers, then whatever Bash takes."""
    from dalisuite.runtime.inside import enter

    if not arguments:
        raise InputError("shell needs an image, as in `shell flax`")
    enter(_image(arguments[0]), ["bash", "--norc", *arguments[1:]])  # .bashrc is the host's


def kernel(
    image: Annotated[str, typer.Argument(help="flax, paxml or peers")],
    connection: Annotated[
        Path | None, typer.Option("-f", help="Start it, as Jupyter does.")
    ] = None,
) -> None:
    """Give your Jupyter a kernel that runs in an image."""
    from dalisuite.runtime.inside import enter, register_kernel

    if connection:
        file = connection.resolve()
        enter(
            _image(image), ["python3", "-m", "ipykernel_launcher", "-f", str(file)], [file.parent]
        )
    folder = register_kernel(_image(image))
    print(f"Wrote {folder}. In Jupyter, choose the kernel 'dalisuite ({image})'.")


def _image(name: str) -> Any:
    """With the `images.packages` of the current folder's last run."""
    from dalisuite.plan.config import resolve
    from dalisuite.plan.origin import read_origin
    from dalisuite.runtime import images, machine, pins

    if name not in _IMAGES:
        raise InputError(f"there is no image {name!r}; choose from {', '.join(_IMAGES)}")
    pins.require_locked(PROJECT / "envs")
    origin, packages = read_origin(Path()), []
    if origin and "packages" in (origin.config.get("images") or {}):
        packages = resolve(origin.config)["images"].get("packages", {}).get(name, [])
    if packages:
        print(f"With {' '.join(packages)}, as in this folder's last run", file=sys.stderr)
    flavour = "cuda" if name != "peers" and machine.visible_gpus() else "cpu"
    return images.choose_image(name, flavour, None, packages)
