"""Start a container: Apptainer's flags, its variables, and the forms of image that it can run."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from subprocess import CompletedProcess

from dalisuite.common.files import replacing, value_sha256
from dalisuite.environments import machine, slurm, variables
from dalisuite.environments.installers import find_tool, tool

_CAP_SYS_RESOURCE = 1 << 24
_ARGUMENTS = "DALISUITE_APPTAINER_ARGS"
_PASSED = re.compile(r"NCCL_\w+|CUDA_DEVICE_ORDER|SLURM_JOB_ID|DALISUITE_(CLUSTER_JOB|STAND_IN)")


def flags() -> list[str]:
    allowed = re.findall(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[0]
    is_limited_root = os.geteuid() == 0 and not int(allowed, 16) & _CAP_SYS_RESOURCE
    # Without --no-eval, a shell evaluates the value of each APPTAINERENV_ variable.
    return ["--cleanenv", "--no-eval", *(["--userns"] if is_limited_root else [])]


def can_mount_sif() -> bool:
    # Apptainer mounts a SIF through FUSE, and hangs doing so if its own path holds a space.
    if os.getenv("DALISUITE_SANDBOX") or " " in (find_tool("apptainer") or ""):
        return False
    return os.access("/dev/fuse", os.R_OK | os.W_OK)


def can_run(image: Path) -> bool:
    return image.is_dir() or (image.is_file() and can_mount_sif())


def binds(folders: Iterable[Path]) -> list[str]:
    """Apptainer splits a bind at commas and colons, and has no way to quote them."""
    return [f"--bind={folder}" for folder in folders if not re.search("[,:]", str(folder))]


def configure(arguments: str, use_gpu: bool, code_folders: Iterable[Path]) -> str:
    """Add our flags to the user's `--apptainer-args`, so that users need none."""
    ours = [*flags(), *(["--nv"] if use_gpu and machine.visible_gpus() else [])]
    # A job sees the working folder, and not what links lead to.
    places = map(Path, ("results", "results/data", "results/runs", "resources", "logs"))
    ours += binds(place.resolve() for place in places if place.is_symlink())
    ours += binds(folder for folder in code_folders if not folder.is_relative_to(Path.cwd()))
    given = shlex.split(arguments)
    os.environ[_ARGUMENTS] = shlex.join(given + [flag for flag in ours if flag not in given])
    pass_in(passed_variables())
    if found := find_tool("apptainer"):
        put_on_path(found)
        if slurm.is_submitted_job():
            _shield_mounts(Path(found).with_name("squashfuse_ll"))
    return os.environ[_ARGUMENTS]


def put_on_path(program: str | Path) -> None:
    """Apptainer looks on PATH for the programs that are installed beside it."""
    os.environ["PATH"] = f"{Path(program).parent}:{os.getenv('PATH', os.defpath)}"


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


def passed_variables() -> dict[str, str]:
    """Those of the shell's own that get through `--cleanenv`, and the names that a job masks."""
    private = variables.private_values()
    return {
        "DALISUITE_SECRETS": " ".join(n for n, v in private.items() if variables.is_secret(n, v)),
        "DALISUITE_HIDDEN": " ".join(private),
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # as nvidia-smi and Slurm number them
        **{name: value for name, value in os.environ.items() if _PASSED.fullmatch(name)},
        "CUDA_VISIBLE_DEVICES": ",".join(machine.visible_gpus()),
    }


def pass_in(values: Mapping[str, object]) -> None:
    """Give them to every container that this process starts from now on."""
    for name, value in values.items():
        os.environ[f"APPTAINERENV_{name}"] = str(value)


def exec_command(image: str | Path, *more_flags: str, home: Path | None = None) -> list[str]:
    """Start a command in an image as Snakemake does, with the working folder as its home."""
    chosen = shlex.split(os.getenv(_ARGUMENTS, "")) or flags()
    return _exec(image, "--home", str(home or Path.cwd()), *chosen, *more_flags)


def run_apart(image: Path, command: Iterable[object], *folders: Path) -> CompletedProcess[str]:
    """Run a command that sees no home and no working folder, only `folders`. A failure is shown."""
    start = _exec(image, "--no-home", "--pwd=/", *flags(), *binds(folders))
    done = machine.capture([*start, *map(str, command)])
    if done.returncode:
        sys.stderr.write(done.stdout + done.stderr)
    return done


def _exec(image: str | Path, *chosen: str) -> list[str]:
    return [tool("apptainer"), "--quiet", "exec", *chosen, str(image)]
