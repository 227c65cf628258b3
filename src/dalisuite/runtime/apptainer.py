"""Choose Apptainer's flags, and the form of image that it can run here."""

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from dalisuite.common.files import replacing, value_sha256
from dalisuite.runtime import machine, slurm
from dalisuite.runtime.installers import find_tool, tool

_CAP_SYS_RESOURCE = 24
_ARGUMENTS = "DALISUITE_APPTAINER_ARGS"
_PASSED = re.compile(r"NCCL_\w+|CUDA_DEVICE_ORDER|SLURM_JOB_ID|DALISUITE_(CLUSTER_JOB|STAND_IN)")


def flags() -> list[str]:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    is_limited_root = os.geteuid() == 0 and not int(status["CapEff"], 16) >> _CAP_SYS_RESOURCE & 1
    return ["--cleanenv", *(["--userns"] if is_limited_root else [])]


def can_mount_sif() -> bool:
    # Apptainer mounts a SIF through FUSE, and hangs doing so if its own path holds a space.
    if os.environ.get("DALISUITE_SANDBOX") or " " in (find_tool("apptainer") or ""):
        return False
    return os.access("/dev/fuse", os.R_OK | os.W_OK)


def can_run(image: Path) -> bool:
    return image.is_dir() or (image.is_file() and can_mount_sif())


def binds(folders: Iterable[Path]) -> list[str]:
    """Apptainer splits a bind at commas and colons, and has no way to quote them."""
    return [f"--bind={folder}" for folder in folders if not {",", ":"} & set(str(folder))]


def configure(arguments: str, use_gpu: bool, code_folders: Iterable[Path]) -> str:
    """Add our flags to the user's `--apptainer-args`, so that users need none."""
    ours = [*flags(), *(["--nv"] if use_gpu and machine.visible_gpus() else [])]
    # A job sees the working folder, and not what links lead to.
    places = map(Path, ("results", "results/data", "results/runs", "resources", "logs"))
    ours += binds(place.resolve() for place in places if place.is_symlink())
    ours += binds(folder for folder in code_folders if not folder.is_relative_to(Path.cwd()))
    given = shlex.split(arguments)
    os.environ[_ARGUMENTS] = shlex.join(given + [flag for flag in ours if flag not in given])
    os.environ.update(passed_variables())
    if found := find_tool("apptainer"):
        put_on_path(found)
        if slurm.is_submitted_job():
            _shield_mounts(Path(found).with_name("squashfuse_ll"))
    return os.environ[_ARGUMENTS]


def put_on_path(program: str | Path) -> None:
    """Apptainer looks on PATH for the programs that are installed beside it."""
    folders = [str(Path(program).parent), os.environ.get("PATH", os.defpath)]
    os.environ["PATH"] = os.pathsep.join(folders)


def _shield_mounts(program: Path) -> None:
    """Slurm may send SIGTERM to every process, and a job needs its image while it saves."""
    shield = Path("resources/shields", value_sha256(str(program))[:12], program.name).absolute()
    if not program.exists():  # a system's own Apptainer keeps it elsewhere, or needs none
        return
    if not shield.exists():
        with replacing(shield) as scratch:
            scratch.write_text(f'#!/bin/sh\ntrap "" TERM\nexec {shlex.quote(str(program))} "$@"\n')
            scratch.chmod(0o755)
    put_on_path(shield)


def passed_variables(gpus: list[str] | None = None) -> dict[str, str]:
    """The only variables that get through `--cleanenv`."""
    passed = {
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # as nvidia-smi and Slurm number them
        **{name: value for name, value in os.environ.items() if _PASSED.fullmatch(name)},
        "CUDA_VISIBLE_DEVICES": ",".join(machine.visible_gpus() if gpus is None else gpus),
    }
    return {f"APPTAINERENV_{name}": value for name, value in passed.items()}


def check_command(image: Path, *folders: Path) -> list[str]:
    """Start a command that sees no home and no working folder, only `folders`."""
    apart = ["--no-home", "--pwd", "/"]
    return [tool("apptainer"), "exec", *flags(), *binds(folders), *apart, str(image)]


def exec_command(image: str | Path, *more_flags: str, home: Path | None = None) -> list[str]:
    """Start a command in an image as Snakemake does, with the working folder as its home."""
    chosen = shlex.split(os.environ[_ARGUMENTS]) if _ARGUMENTS in os.environ else flags()
    start = [tool("apptainer"), "--quiet", "exec", "--home", str(home or Path.cwd())]
    return [*start, *chosen, *more_flags, str(image)]
