"""Find micromamba, uv and Apptainer, and install a locked environment with them."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

from dalisuite.errors import InputError
from dalisuite.paths import cache_dir


def find_tool(name: str) -> str | None:
    """Prefer the program installed beside this Python, which is the locked one."""
    folders = [str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]
    return shutil.which(name, path=os.pathsep.join(folders))


def tool(name: str) -> str:
    if found := find_tool(name):
        return found
    raise InputError(f"{name} is not on PATH; run this through `dalisuite exec`, which brings it")


def installer_environment() -> dict[str, str]:
    """The user's proxy, mirror and certificate settings, with downloads kept in our cache."""
    defaults = {
        "UV_SYSTEM_CERTS": "1",
        "UV_CACHE_DIR": str(cache_dir() / "packages" / "uv"),
        "CONDA_PKGS_DIRS": str(cache_dir() / "packages" / "conda"),
        "MAMBA_ROOT_PREFIX": str(cache_dir() / "packages" / "mamba"),
    }
    if certificates := os.environ.get("SSL_CERT_FILE"):
        defaults["MAMBA_SSL_VERIFY"] = certificates
    if index := os.environ.get("PIP_INDEX_URL"):
        defaults["UV_DEFAULT_INDEX"] = index
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
    return {**defaults, **inherited}


def install(prefix: Path, conda_lock: Path, wheel_lock: Path, runs_at: str | None = None) -> None:
    """Fill `prefix` from two locks. `runs_at` is its path inside an image, if it has one."""
    environment = installer_environment()
    subprocess.run(
        [tool("micromamba"), "create", "--yes", "--quiet", "--prefix", str(prefix)]
        + ["--override-channels", "--channel", "conda-forge", *conda_lock.read_text().split()]
        + (["--relocate-prefix", runs_at] if runs_at else []),
        env=environment,
        check=True,
    )
    subprocess.run(
        [tool("uv"), "pip", "install", "--quiet", "--python", str(prefix / "bin" / "python")]
        + ["--require-hashes", "--no-deps", "--compile-bytecode", "-r", wheel_lock.name],
        cwd=wheel_lock.parent,  # uv cuts the path of a requirements file at a space
        env=environment,
        check=True,
    )
