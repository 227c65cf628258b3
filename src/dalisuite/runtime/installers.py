"""Find micromamba, uv and Apptainer, and install a locked environment with them."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from dalisuite.common.files import file_sha256
from dalisuite.errors import InputError
from dalisuite.paths import PROJECT, cache_dir

_HOST_LOCK = PROJECT / "envs" / "host.conda.lock"


def find_tool(name: str) -> str | None:
    """Prefer the program installed beside this Python, which is the locked one."""
    folders = [str(Path(sys.executable).parent), str(_tools() / "bin")]
    if not (_tools() / ".complete").exists():
        folders.pop()
    folders.append(os.environ.get("PATH", os.defpath))
    return shutil.which(name, path=os.pathsep.join(folders))


def tool(name: str) -> str:
    """The path of a program of the host lock. A package installed by pip lacks them at first."""
    if found := find_tool(name):
        return found
    from filelock import FileLock

    client = conda_client()
    if client is None:
        raise InputError(
            f"{name} is missing, and so is a conda client to get it with; put micromamba, mamba "
            "or conda on PATH, or install apptainer, squashfs-tools, micromamba and uv yourself"
        )
    _tools().parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{_tools()}.lock"):
        if not (_tools() / ".complete").exists():
            print(f"Installing Apptainer, micromamba and uv in {_tools()}", file=sys.stderr)
            shutil.rmtree(_tools(), ignore_errors=True)
            try:
                _create(client, _tools(), _HOST_LOCK)
            except subprocess.CalledProcessError:
                raise InputError(f"{client} could not install {name}; see above") from None
            (_tools() / ".complete").touch()
    return str(_tools() / "bin" / name)


def conda_client() -> str | None:
    names = ["micromamba", "mamba", "conda", *map(os.environ.get, ("MAMBA_EXE", "CONDA_EXE"))]
    return next(filter(None, (shutil.which(name) for name in names if name)), None)


def _tools() -> Path:
    return cache_dir() / "tools" / file_sha256(_HOST_LOCK)[:12]


def _create(client: str, prefix: Path, conda_lock: Path, *options: str) -> None:
    # With --quiet, micromamba would not say why it failed.
    done = subprocess.run(
        [client, "create", "--yes", "--prefix", str(prefix), *options]
        + ["--override-channels", "--channel", "conda-forge", *conda_lock.read_text().split()],
        env=installer_environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    if done.returncode:
        print(done.stdout[-4000:], file=sys.stderr)
    done.check_returncode()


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


class Unanswered(InputError):
    """It says nothing of the packages that were asked for."""


def run_uv(arguments: list[str], **options: Any) -> subprocess.CompletedProcess[str]:
    """A failure that is returned is uv's answer about the packages."""
    command, options = [tool("uv"), *arguments], {"env": installer_environment()} | options
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode == -signal.SIGSEGV:  # now and then, by a race in glibc's pthread_detach
        command += ["--reinstall"] * ("install" in arguments)  # a package may be half there
        done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode < 0:
        raise Unanswered(
            f"uv ended on a signal ({signal.strsignal(-done.returncode)}), which is no fault of "
            "the packages; run the command again"
        )
    # uv's own error for a refused login is that the package was not found.
    if done.returncode and (status := re.search("401 Unauthorized|403 Forbidden", done.stderr)):
        raise Unanswered(
            f"a package index answered {status[0]}, so its credentials are missing or wrong; "
            "give them in ~/.netrc, or in the address in UV_INDEX or UV_DEFAULT_INDEX"
        )
    return done


def uv_reason(messages: str) -> str:
    """uv's error on one line, without addresses, which may hold a token and do not travel."""
    text = re.sub(r"[×╰├─▶│]+|\b(error|cause):", " ", messages.partition("\nhint:")[0])
    text = " ".join(re.sub(r"\w+://[^\s`)]+", "ADDRESS", text).split())
    text = text.replace("resolving dependencies ", "resolving dependencies: ")
    return text if len(text) <= 900 else f"{text[:450]} ... {text[-450:]}"


def install(prefix: Path, conda_lock: Path, wheel_lock: Path, runs_at: str) -> None:
    """Fill `prefix` from two locks. `runs_at` is its path inside the image."""
    _create(tool("micromamba"), prefix, conda_lock, "--relocate-prefix", runs_at)
    done = run_uv(
        ["pip", "install", "--quiet", "--python", str(prefix / "bin" / "python")]
        + ["--require-hashes", "--no-deps", "--compile-bytecode", "-r", wheel_lock.name],
        cwd=wheel_lock.parent,  # uv cuts the path of a requirements file at a space
    )
    sys.stderr.write(done.stderr)
    done.check_returncode()
