"""What this machine has and lacks, with a remedy for each lack."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from dalisuite.errors import InputError
from dalisuite.paths import PROJECT, cache_dir
from dalisuite.runtime import apptainer, machine
from dalisuite.runtime.installers import conda_client, find_tool, tool
from dalisuite.runtime.pins import require_locked

_MIN_DRIVER = (525, 60)
_GIGABYTES_TO_BUILD = {"cpu": 15, "cuda": 45}


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "note", "fail"]
    text: str


def require_basics(folder: Path, will_run: bool) -> None:
    """The checks that take no time."""
    findings = [_platform(), _writable("working folder", folder, "name another with --directory")]
    if will_run:
        findings.append(_user_namespaces())
    for finding in findings:
        if finding.status == "fail":
            raise InputError(f"{finding.subject}: {finding.text}")
    tool("apptainer")  # Snakemake asks for it even in a dry run


def examine(config: dict[str, Any]) -> Iterator[Finding]:
    yield _platform()
    yield _conda()
    yield _apptainer()
    yield _locks()
    yield _user_namespaces()
    yield _fuse()
    yield _gpu(config["device"])
    yield _writable("working folder", Path.cwd(), "name another with --directory")
    yield _writable("cache", cache_dir(), "set DALISUITE_CACHE to another folder")
    yield _disk()
    for name in dict.fromkeys(config["experiments"][e]["dataset"] for e in config["select"]):
        yield _data(name, config["datasets"][name])


def _platform() -> Finding:
    found = f"{sys.platform} on {platform.machine()}"
    if found == "linux on x86_64":
        return Finding("platform", "ok", f"{found}, {machine.cores()} cores")
    return Finding("platform", "fail", f"this is {found}; use Linux on x86-64, as DALI's wheels do")


def _conda() -> Finding:
    if client := find_tool("micromamba") or conda_client():
        return Finding("conda client", "ok", client)
    return Finding("conda client", "fail", "none found; put micromamba, mamba or conda on PATH")


def _apptainer() -> Finding:
    if not (path := find_tool("apptainer")):
        return Finding("apptainer", "note", "not here yet; `run` gets it with the conda client")
    done = subprocess.run([path, "--version"], capture_output=True, text=True)
    if done.returncode:
        return Finding("apptainer", "fail", f"{path} does not start; `dalisuite cache --clear`")
    return Finding("apptainer", "ok", done.stdout.strip())


def _locks() -> Finding:
    try:
        require_locked(PROJECT / "envs")
    except InputError as error:
        return Finding("locks", "fail", str(error))
    return Finding("locks", "ok", "they follow every pin in envs/")


def _user_namespaces() -> Finding:
    subject = "user namespaces"
    if os.geteuid() == 0 and "--userns" not in apptainer.flags():
        return Finding(subject, "ok", "not needed by root")
    if not (unshare := shutil.which("unshare")):
        return Finding(subject, "note", "not tested; install util-linux for `unshare`")
    if (
        subprocess.run(
            [unshare, "--user", "--map-root-user", "true"], capture_output=True
        ).returncode
        == 0
    ):
        return Finding(subject, "ok", "allowed")
    # A set-uid Apptainer needs none, and AppArmor may allow the system's own what it denies others.
    is_system = (find_tool("apptainer") or "").startswith("/usr/")
    return Finding(
        subject,
        "note" if is_system else "fail",
        "not allowed; ask an administrator for `sysctl user.max_user_namespaces=15000` and, on "
        "Ubuntu, `sysctl kernel.apparmor_restrict_unprivileged_userns=0`",
    )


def _fuse() -> Finding:
    if apptainer.can_mount_sif():
        return Finding("FUSE", "ok", "SIF files can be mounted")
    remedy = "for SIF files, get access to /dev/fuse and keep spaces out of the cache's path"
    return Finding(
        "FUSE", "note", f"images will be sandbox folders, which take more disk; {remedy}"
    )


def _gpu(device: str) -> Finding:
    if not machine.visible_gpus():
        remedy = "install NVIDIA's driver (525.60 or newer) and check CUDA_VISIBLE_DEVICES"
        status: Literal["note", "fail"] = "fail" if device == "gpu" else "note"
        return Finding("GPU", status, f"none, so only the CPU can train; for a GPU, {remedy}")
    driver = machine.query_gpus("driver_version")[0]
    if tuple(int(part) for part in driver.split(".")[:2]) < _MIN_DRIVER:
        return Finding("GPU", "fail", f"driver {driver} is too old; install 525.60 or newer")
    return Finding("GPU", "ok", f"{len(machine.visible_gpus())} visible, driver {driver}")


def _nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.exists())


def _writable(subject: str, path: Path, remedy: str) -> Finding:
    existing = _nearest_existing(path)
    if existing.is_dir() and os.access(existing, os.W_OK):
        return Finding(subject, "ok", str(path))
    return Finding(subject, "fail", f"{path.absolute()} cannot be written to; {remedy}")


def _disk() -> Finding:
    free = shutil.disk_usage(_nearest_existing(cache_dir())).free / 1e9
    needed = _GIGABYTES_TO_BUILD["cuda" if machine.visible_gpus() else "cpu"]
    if free >= needed:
        return Finding("disk", "ok", f"{free:.0f} GB free for the cache")
    return Finding(
        "disk",
        "note" if any((cache_dir() / "images").glob("[!.]*")) else "fail",
        f"{free:.0f} GB free, and building the images takes {needed}; free some, or set "
        "DALISUITE_CACHE to a larger disk",
    )


def _data(name: str, spec: dict[str, Any]) -> Finding:
    from dalisuite.datasets.builtin import cached
    from dalisuite.datasets.fingerprint import fingerprint

    subject = f"data set {name}"
    if "builtin" in spec:
        if cached(spec["builtin"]):
            return Finding(subject, "ok", "in the cache")
        if "folder" in spec and Path(spec["folder"]).is_dir():
            return Finding(subject, "ok", f"will be looked for in {spec['folder']}")
        remedy = "without a network, name a local copy with `folder:`"
        return Finding(subject, "note", f"will be downloaded; {remedy}")
    try:
        fingerprint(spec)
    except (InputError, OSError) as error:
        return Finding(subject, "fail", str(error))
    return Finding(subject, "ok", "its sources can be listed")
