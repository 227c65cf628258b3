"""Build images into the shared cache. An image gets its name only once it has passed its check."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from filelock import FileLock

from dalisuite.errors import InputError
from dalisuite.paths import cache_dir
from dalisuite.runtime import apptainer, rootfs
from dalisuite.runtime.cache import remove_tree
from dalisuite.runtime.images import Image
from dalisuite.runtime.installers import tool

_SQUASH = ["--mksquashfs-args", "-comp zstd -Xcompression-level 3"]  # ten times as fast as gzip
_IMPORTS = {"flax": "flax.nnx, optax, orbax.checkpoint, tensorboard", "paxml": "paxml.train"}


def ensure_image(image: Image) -> Path:
    """The path of a form of `image` that runs here, built if there is none."""
    own = Path(image.source)
    if image.source and apptainer.can_run(own):
        _check(image, own)
        return own
    folder = cache_dir() / "images"
    sif, sandbox = folder / f"{image.label}.sif", folder / f"{image.label}.sandbox"

    def ready() -> Path | None:
        return next((path for path in (sandbox, sif) if apptainer.can_run(path)), None)

    if found := ready():
        return found
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / f".{image.label}.lock"):
        if found := ready():  # another run built it while this one waited
            return found
        scratch = folder / f".{image.label}.building"
        remove_tree(scratch)
        scratch.mkdir()
        try:
            built = _build(image, scratch, unpack=sif if sif.exists() else None)
            return built.rename(sandbox if built.is_dir() else sif)
        except subprocess.CalledProcessError as error:
            raise InputError(
                f"building {image.label} failed in {Path(error.cmd[0]).name}, whose messages are "
                "above; `dalisuite doctor` checks the usual causes"
            ) from None
        finally:
            remove_tree(scratch)


def _build(image: Image, scratch: Path, unpack: Path | None) -> Path:
    start = time.monotonic()

    def say(message: str) -> None:
        print(f"{image.label}: {message} ({time.monotonic() - start:.0f} s)", flush=True)

    def build(target: str, source: str | Path, *options: str) -> Path:
        variables = {"APPTAINER_TMPDIR": str(scratch)}
        variables["APPTAINER_CACHEDIR"] = str(cache_dir() / "packages" / "apptainer")
        if "--userns" in apptainer.flags():
            variables["APPTAINER_USERNS"] = "1"
        subprocess.run(
            [tool("apptainer"), "build", "--notest", *options, target, str(source)],
            cwd=scratch,
            env={**os.environ, **variables},
            stdout=sys.stderr,
            check=True,
        )
        return scratch / target

    source: str | Path = unpack or image.source
    if not source:
        say("installing the locked packages")
        files = image.ingredients
        rootfs.assemble(scratch / "rootfs", files["conda"], files["wheels"], files.get("check"))
        source = shutil.copyfile(files["definition"], scratch / "image.def")
    if apptainer.can_mount_sif():
        say("packing")
        built = build("image.sif", source, *_SQUASH)
        if _run(built, ["true"]) != 0:
            say("a SIF cannot be mounted here, so unpacking it")
            built = build("sandbox", built, "--sandbox")
    else:
        say("making a sandbox folder, as a SIF cannot be mounted here")
        built = build("sandbox", source, "--sandbox")
    say("checking its imports")
    _check(image, built)
    say("ready")
    return built


def _check(image: Image, path: Path) -> None:
    command = ["/.singularity.d/test"]
    if image.source:
        imports = f"import lmdb, PIL, nvidia.dali.plugin.jax, {_IMPORTS[image.name]}"
        command = [*image.python, "-c", imports]
    if _run(path, command) != 0:
        raise InputError(
            f"{image.source or image.label} fails its check, as the messages above show; "
            "docs/machines.md lists what an image needs"
        )


def _run(path: Path, command: list[str]) -> int:
    start = [tool("apptainer"), "exec", *apptainer.flags(), "--no-home", "--pwd", "/", str(path)]
    return subprocess.run([*start, *command], stdout=sys.stderr).returncode
