"""What this machine has and lacks, with a remedy for each lack."""

import os
import platform
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from packaging.version import Version

from dalisuite.environments import apptainer, machine
from dalisuite.environments.installers import conda_client, find_tool, tool
from dalisuite.environments.pins import require_locked
from dalisuite.errors import InputError
from dalisuite.paths import PROJECT, cache_dir

Check = Callable[[], str]
"""It returns what it found, or raises what is lacking."""


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    status: Literal["ok", "note", "fail"]
    text: str


class Note(InputError):
    """A lack that need not stop a run."""


def diagnose(subject: str, check: Check) -> Diagnosis:
    try:
        return Diagnosis(subject, "ok", check())
    except (InputError, OSError) as lack:
        return Diagnosis(subject, "note" if isinstance(lack, Note) else "fail", str(lack))


def require_basics(folder: Path, will_run: bool) -> None:
    """The checks that take no time."""
    checks: dict[str, Check] = {"platform": _platform, "working folder": partial(_writable, folder)}
    if will_run:
        checks["user namespaces"] = _user_namespaces
    for found in map(diagnose, checks, checks.values()):
        if found.status == "fail":
            raise InputError(f"{found.subject}: {found.text}")
    tool("apptainer")  # Snakemake asks for it even in a dry run


def examine(device: str, datasets: Mapping[str, object]) -> Iterator[Diagnosis]:
    checks: dict[str, Check] = {
        "platform": _platform,
        "conda client": _conda,
        "apptainer": _apptainer,
        "locks": _locks,
        "user namespaces": _user_namespaces,
        "FUSE": _fuse,
        "GPU": partial(_gpu, device),
        "working folder": partial(_writable, Path.cwd()),
        "cache": partial(_writable, cache_dir(), "set DALISUITE_CACHE to another folder"),
        "disk": _disk,
    }
    for name in datasets:
        checks[f"data set {name}"] = partial(_data, datasets[name])
    return map(diagnose, checks, checks.values())


def _platform() -> str:
    found = f"{sys.platform} on {platform.machine()}"
    if found != "linux on x86_64":
        raise InputError(f"this is {found}; use Linux on x86-64, as DALI's wheels do")
    return f"{found}, {machine.cores()} cores"


def _conda() -> str:
    if client := find_tool("micromamba") or conda_client():
        return client
    raise InputError("none found; put micromamba, mamba or conda on PATH")


def _apptainer() -> str:
    if not (path := find_tool("apptainer")):
        raise Note("not here yet; `run` gets it with the conda client")
    if version := machine.capture([path, "--version"]).stdout.strip():
        return version
    raise InputError(f"{path} does not start; `dalisuite cache --clear`")


def _locks() -> str:
    require_locked(PROJECT / "envs")
    return "they follow every pin in envs/"


def _user_namespaces() -> str:
    if os.geteuid() == 0 and "--userns" not in apptainer.flags():
        return "not needed by root"
    if not shutil.which("unshare"):
        raise Note("not tested; install util-linux for `unshare`")
    if not machine.capture(["unshare", "--user", "--map-root-user", "true"]).returncode:
        return "allowed"
    # A set-uid Apptainer needs none, and AppArmor may allow the system's own what it denies others.
    kind = Note if str(find_tool("apptainer")).startswith("/usr/") else InputError
    raise kind(
        "not allowed; ask an administrator for `sysctl user.max_user_namespaces=15000` and, on "
        "Ubuntu, `sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
    )


def _fuse() -> str:
    if apptainer.can_mount_sif():
        return "SIF files can be mounted"
    raise Note(
        "images will be sandbox folders, which take more disk; for SIF files, get access to "
        "/dev/fuse and keep spaces out of the cache's path"
    )


def _gpu(device: str) -> str:
    if not machine.visible_gpus():
        kind = InputError if device == "gpu" else Note
        raise kind(
            "none, so only the CPU can train; for a GPU, install NVIDIA's driver (525.60 or newer) "
            "and check CUDA_VISIBLE_DEVICES"
        )
    driver = machine.query_gpus("driver_version")[0]
    if Version(driver) < Version("525.60"):
        raise InputError(f"driver {driver} is too old; install 525.60 or newer")
    return f"{len(machine.visible_gpus())} visible, driver {driver}"


def _nearest_existing(path: Path) -> Path:
    return path if path.exists() else _nearest_existing(path.parent)


def _writable(path: Path, remedy: str = "name another with --directory") -> str:
    existing = _nearest_existing(path)
    if existing.is_dir() and os.access(existing, os.W_OK):
        return str(path)
    raise InputError(f"{path.absolute()} cannot be written to; {remedy}")


def _disk() -> str:
    free = shutil.disk_usage(_nearest_existing(cache_dir())).free / 1e9
    needed = 45 if machine.visible_gpus() else 15
    if free >= needed:
        return f"{free:.0f} GB free for the cache"
    kind = Note if any(cache_dir().glob("images/[!.]*")) else InputError
    raise kind(
        f"{free:.0f} GB free, and building the images takes {needed}; free some, or set "
        "DALISUITE_CACHE to a larger disk"
    )


def _data(keys: object) -> str:
    from dalisuite.datasets.builtin import cached
    from dalisuite.datasets.fingerprint import fingerprint
    from dalisuite.datasets.spec import DatasetSpec

    spec = DatasetSpec.parse(keys)
    if not spec.builtin:
        fingerprint(keys)
        return "its sources can be listed"
    if cached(spec.builtin):
        return "in the cache"
    if spec.folder and os.path.isdir(spec.folder):
        return f"will be looked for in {spec.folder}"
    raise Note("will be downloaded; without a network, name a local copy with `folder:`")
