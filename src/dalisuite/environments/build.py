"""Build images into the shared cache. An image gets its name only once it has passed its check."""

import contextlib
import os
import re
import shutil
import sys
import time
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from dalisuite.common.files import write_text
from dalisuite.environments import apptainer, rootfs
from dalisuite.environments.cache import building
from dalisuite.environments.images import Image
from dalisuite.environments.installers import tool
from dalisuite.environments.machine import capture
from dalisuite.errors import InputError
from dalisuite.paths import cache_dir

# zstd packs ten times as fast as the default, gzip.
_SQUASH = "-quiet -no-progress -all-root -no-xattrs -comp zstd -Xcompression-level 1".split()
# In `apptainer sif add --help`: a partition, the primary system one, in SquashFS, for amd64.
_ROOT_PARTITION = "--datatype 4 --parttype 2 --partfs 1 --partarch 2 --groupid 1".split()
_IMPORTS = {"flax": "flax.nnx, optax, orbax.checkpoint, tensorboard", "paxml": "paxml.train"}
# Of two packages with one name, the first on the path is the one imported.
_LIST = """
import importlib.metadata, platform
print("# python=" + platform.python_version())
for package in list(importlib.metadata.distributions())[::-1]:
    if package.metadata["Name"]:
        print(f"{package.metadata['Name']}=={package.version}")
"""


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
        return next(filter(apptainer.can_run, (sandbox, sif)), None)

    if found := ready():
        return found
    with building(folder / image.label) as scratch:
        if found := ready():  # another run built it while this one waited
            return found
        built = _build(image, scratch, str(sif) if sif.exists() else image.source)
        return built.rename(sandbox if built.is_dir() else sif)


def _build(image: Image, scratch: Path, source: str) -> Path:
    """From the locks, unless there is a `source` to unpack."""
    start = time.monotonic()

    def say(message: str) -> None:
        print(f"{image.label}: {message} ({time.monotonic() - start:.0f} s)", flush=True)

    if source:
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
        built = built if apptainer.run_apart(sif, ["true"]).returncode else sif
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
    listing = capture([tool("apptainer"), "sif", "list", sif]).stdout
    if not (partition := re.search(r"\|(\d+)-\d+ *\|FS \(Squashfs/\*System", listing)):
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
    done = capture([tool(program), *arguments], cwd=folder, env=os.environ | variables)
    if done.returncode:
        raise InputError(
            f"building an image failed in {program}; `dalisuite doctor` checks the usual causes\n"
            + done.stderr[-4000:]
        )


def import_check(image: Image) -> list[str]:
    """Ours also compiles what jobs import of a layer, and nothing else."""
    if not image.source:
        return ["/.singularity.d/test"]
    imports = f"import lmdb, PIL, nvidia.dali.plugin.jax, {_IMPORTS[image.name]}"
    return [*image.base.python, "-c", imports]


def _check(image: Image, path: Path) -> None:
    if apptainer.run_apart(path, import_check(image)).returncode:
        raise InputError(
            f"{image.source or image.label} fails its check, as the messages above show; "
            "docs/machines.md lists what an image needs"
        )


def take_stock(image: Image) -> None:
    """List what a user's own image holds, in place of a lock, so that a trial can add to it."""
    if not image.source or image.base_lock.exists():
        return
    with contextlib.redirect_stdout(sys.stderr):
        done = apptainer.run_apart(ensure_image(image), [*image.python, "-c", _LIST])
    if done.returncode:
        raise InputError(f"{image.source} could not list its packages: {done.stderr[-600:]}")
    lines = []
    for line in done.stdout.splitlines(keepends=True):
        with contextlib.suppress(InvalidRequirement):  # a system's package may have any version
            lines.append(line if line.startswith("#") else f"{Requirement(line.strip())}\n")
    write_text(image.base_lock, "".join(lines))
