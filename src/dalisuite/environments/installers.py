"""Find micromamba, uv and Apptainer, and install a locked environment with them."""

import os
import re
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from dalisuite.common.files import file_sha256
from dalisuite.environments.cache import building
from dalisuite.environments.machine import capture
from dalisuite.errors import InputError
from dalisuite.paths import PROJECT, cache_dir

NO_PROJECT = "--project=/"
"""Keeps uv from taking settings from a `pyproject.toml` or `uv.toml` in a folder above."""
_HOST_LOCK = PROJECT / "envs" / "host.conda.lock"
_NO_ANSWER = re.compile(
    "Failed to fetch: |Request failed|error sending request|HTTP status|error decoding response"
    "|network timeout|[Nn]etwork (was|connectivity is) disabled|fatal: unable to access"
)


class Unanswered(InputError):
    """The index, uv or its settings are at fault. It says nothing of the packages asked for."""


class Unresolvable(InputError):
    """The index answered, and has no versions that fit."""


def find_tool(name: str) -> str | None:
    """Prefer the program installed beside this Python, which is the locked one."""
    ours = f"{_tools()}/bin:" if (_tools() / ".complete").exists() else ""
    path = os.environ.get("PATH", os.defpath)
    return shutil.which(name, path=f"{Path(sys.executable).parent}:{ours}{path}")


def tool(name: str) -> str:
    """The path of a program of the host lock. A package installed by pip lacks them at first."""
    if found := find_tool(name):
        return found
    client, tools = conda_client(), _tools()
    if client is None:
        raise InputError(
            f"{name} is missing, and so is a conda client to get it with; put micromamba, mamba "
            "or conda on PATH, or install apptainer, squashfs-tools, micromamba and uv yourself"
        )
    with building(tools) as scratch:  # only for downloads, as a conda environment cannot be moved
        if not (tools / ".complete").exists():
            print(f"Installing Apptainer, micromamba and uv in {tools}", file=sys.stderr)
            shutil.rmtree(tools, ignore_errors=True)
            conda_create(client, tools, _HOST_LOCK.read_text(), **_downloads_in(scratch))
            (tools / ".complete").touch()
    return f"{tools}/bin/{name}"


def conda_client() -> str | None:
    names = ["micromamba", "mamba", "conda", os.getenv("MAMBA_EXE", ""), os.getenv("CONDA_EXE", "")]
    return next(filter(None, map(shutil.which, names)), None)


def _tools() -> Path:
    return cache_dir() / "tools" / file_sha256(_HOST_LOCK)[:12]


def conda_create(client: str, prefix: Path, packages: str, *options: str, **variables: str) -> str:
    """Returns what the client printed. With --quiet, micromamba would not say why it failed."""
    done = capture(
        [client, "create", "--yes", f"--prefix={prefix}", *options]
        + ["--override-channels", "--channel=conda-forge", *packages.split()],
        env=installer_environment() | variables,
    )
    if done.returncode:
        raise InputError(f"{client} failed:\n{(done.stdout + done.stderr)[-4000:]}")
    return done.stdout


def installer_environment() -> dict[str, str]:
    """The user's proxy, mirror and certificate settings, with downloads kept in our cache."""
    defaults = {"UV_SYSTEM_CERTS": "1", **_downloads_in(cache_dir() / "packages")}
    if certificates := os.getenv("SSL_CERT_FILE"):
        defaults["MAMBA_SSL_VERIFY"] = certificates
    if index := os.getenv("PIP_INDEX_URL"):
        defaults["UV_DEFAULT_INDEX"] = index
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
    return defaults | inherited | {"UV_NO_VERIFY_HASHES": "0"}


def _downloads_in(folder: Path) -> dict[str, str]:
    """Unless the user has chosen a place for them."""
    places = {"UV_CACHE_DIR": "uv", "CONDA_PKGS_DIRS": "conda", "MAMBA_ROOT_PREFIX": "mamba"}
    return {name: os.getenv(name, f"{folder}/{place}") for name, place in places.items()}


def run_uv(*arguments: object, lines: str = "", **variables: str) -> str:
    """Returns what uv printed. It reads `lines` as the requirements file `-`."""
    command = [tool("uv"), "--color=never", *map(str, arguments)]
    installs = "install" in command
    for index in re.findall("^--index-url (.*)", lines, re.MULTILINE):
        variables["UV_DEFAULT_INDEX"] = os.path.expandvars(index)  # or the shell's would outrank it
    for _ in range(2):
        done = capture(command, input=lines, env=installer_environment() | variables)
        if done.returncode != -signal.SIGSEGV:  # now and then, by a race in glibc's pthread_detach
            break
        if installs:
            command.append("--reinstall")  # a package may be half there
    if not done.returncode:
        return done.stdout
    if installs:
        sys.stderr.write(done.stderr)  # a failed build says more than a reason can hold
    if done.returncode < 0:
        raise Unanswered(
            f"uv ended on a signal ({signal.strsignal(-done.returncode)}), which is no fault of "
            "the packages; run the command again"
        )
    # uv's own error for a refused login is that the package was not found.
    if status := re.search("401 Unauthorized|403 Forbidden", done.stderr):
        raise Unanswered(
            f"a package index answered {status[0]}, so its credentials are missing or wrong; "
            "give them in ~/.netrc, or in the address in UV_INDEX or UV_DEFAULT_INDEX"
        )
    if _NO_ANSWER.search(done.stderr):
        raise Unanswered(
            "a package index is unavailable, which is no fault of the packages; check the network "
            f"and try again ({uv_reason(done.stderr)})"
        )
    kind = Unresolvable if "No solution found" in done.stderr else InputError
    raise kind(uv_reason(done.stderr))


def uv_reason(messages: str) -> str:
    """uv's error on one line, without addresses, which may hold a token and do not travel."""
    error = re.sub("(?m)^warning: .*", "", messages.partition("\nhint:")[0])
    text = re.sub(r"[×╰├─▶│]+|\b(error|cause):", " ", error)
    text = " ".join(re.sub(r"\w+://[^\s`)]+", "ADDRESS", text).split())
    text = text.replace("resolving dependencies ", "resolving dependencies: ")
    return text if len(text) <= 900 else f"{text[:450]} ... {text[-450:]}"


def install(prefix: Path, conda_lock: Path, wheel_lock: Path, runs_at: str) -> None:
    """Fill `prefix` from two locks. `runs_at` is its path inside the image."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    # Unpacked downloads would take twice the room of the images, and serve only to rebuild them.
    with tempfile.TemporaryDirectory(dir=prefix.parent) as scratch:
        downloads, moved = _downloads_in(Path(scratch)), f"--relocate-prefix={runs_at}"
        conda_create(tool("micromamba"), prefix, conda_lock.read_text(), moved, **downloads)
        options = [f"--python={prefix}/bin/python", "--require-hashes", "--no-deps", NO_PROJECT]
        run_uv("pip", "install", *options, "-r", "-", lines=wheel_lock.read_text(), **downloads)
    # An image is read-only, so it needs its bytecode now. uv would compile the packages' tests too.
    capture([prefix / "bin/python", *"-I -m compileall -qq -j0 -x /tests/ lib".split()], cwd=prefix)
