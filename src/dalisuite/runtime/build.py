"""Build images into the shared cache. An image gets its name only once it has passed its check."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from dalisuite.errors import InputError
from dalisuite.paths import cache_dir
from dalisuite.runtime import apptainer, rootfs
from dalisuite.runtime.cache import building
from dalisuite.runtime.images import Image
from dalisuite.runtime.installers import tool

# zstd packs ten times as fast as the default, gzip.
_SQUASH = "-quiet -no-progress -all-root -no-xattrs -comp zstd -Xcompression-level 1".split()
# In `apptainer sif add --help`: a partition, the primary system one, in SquashFS, for amd64.
_ROOT_PARTITION = "--datatype 4 --parttype 2 --partfs 1 --partarch 2 --groupid 1".split()
_IMPORTS = {"flax": "flax.nnx, optax, orbax.checkpoint, tensorboard", "paxml": "paxml.train"}


def ensure_image(image: Image) -> Path:
    """The path of a form of `image` that runs here, built if there is none. It has no layer."""
    image = image.base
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
    with building(folder / image.label) as scratch:
        if found := ready():  # another run built it while this one waited
            return found
        try:
            built = _build(image, scratch, unpack=sif if sif.exists() else None)
            return built.rename(sandbox if built.is_dir() else sif)
        except subprocess.CalledProcessError as error:
            raise InputError(
                f"building {image.label} failed in {Path(error.cmd[0]).name}, whose messages are "
                "above; `dalisuite doctor` checks the usual causes"
            ) from None


def _build(image: Image, scratch: Path, unpack: Path | None) -> Path:
    start = time.monotonic()

    def say(message: str) -> None:
        print(f"{image.label}: {message} ({time.monotonic() - start:.0f} s)", flush=True)

    if source := unpack or image.source:
        say(f"unpacking {source}")
        built = make_sandbox(scratch, source)
    else:
        say("installing the locked packages")
        files = image.ingredients
        rootfs.assemble(scratch / "rootfs", files["conda"], files["wheels"], files.get("check"))
        # Apptainer copies all that it builds from, so the packages' gigabytes step aside for that.
        packages = (scratch / "rootfs/opt/env").rename(scratch / "packages")
        built = make_sandbox(scratch, shutil.copyfile(files["definition"], scratch / "image.def"))
        packages.rename(built / "opt/env")
    if apptainer.can_mount_sif():
        say("packing")
        sif = _pack(built)
        built = sif if _run(sif, ["true"]) == 0 else built
    if built.is_dir():
        say("keeping it as a sandbox folder, as a SIF cannot be mounted here")
    say("checking its imports")
    _check(image, built)
    say("ready")
    return built


def make_sandbox(scratch: Path, source: str | Path) -> Path:
    """Make a sandbox folder in `scratch` from a definition, an image or an address."""
    if Path(source).is_file() and Path(source).suffix != ".def":
        return _unpack(scratch, Path(source))
    # The finished image is cached, so pulled layers need not be.
    variables = {"APPTAINER_TMPDIR": str(scratch), "APPTAINER_CACHEDIR": str(scratch / "layers")}
    if "--userns" in apptainer.flags():
        variables["APPTAINER_USERNS"] = "1"
    _call(scratch, "apptainer", "build", "--notest", "--sandbox", "sandbox", source, **variables)
    return scratch / "sandbox"


def _unpack(scratch: Path, sif: Path) -> Path:
    """`apptainer build` unpacks in a container that ignores `--userns`, so limited root fails."""
    listing = subprocess.run(
        [tool("apptainer"), "sif", "list", sif], capture_output=True, text=True
    )
    if not (partition := re.search(r"\|(\d+)-\d+ *\|FS \(Squashfs/\*System", listing.stdout)):
        raise InputError(
            f"{sif} is not a SIF with a SquashFS system; give one, or a sandbox folder"
        )
    options = ["-quiet", "-no-progress", "-no-xattrs", "-offset", partition[1], "-dest", "sandbox"]
    # An ordinary user cannot make device files, and Apptainer mounts its own.
    _call(scratch, "unsquashfs", *options, "-exclude-list", "dev/*", ";", sif.absolute())
    return scratch / "sandbox"


def _pack(sandbox: Path) -> Path:
    """What `apptainer build` does with a sandbox, less its copy of the folder."""
    scratch = sandbox.parent
    _call(scratch, "mksquashfs", sandbox.name, "image.squashfs", *_SQUASH)
    _call(scratch, "apptainer", "sif", "new", "image.sif")
    _call(scratch, "apptainer", "sif", "add", *_ROOT_PARTITION, "image.sif", "image.squashfs")
    return scratch / "image.sif"


def _call(folder: Path, program: str, *arguments: str | Path, **variables: str) -> None:
    command = [tool(program), *map(str, arguments)]
    environment = {**os.environ, **variables}
    subprocess.run(command, cwd=folder, env=environment, stdout=sys.stderr, check=True)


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
    return subprocess.run([*apptainer.check_command(path), *command], stdout=sys.stderr).returncode
