"""Turn a project's `uv.lock` or `pylock.toml` into the lines of a requirements file."""

import functools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import tomllib
from packaging.markers import Marker

from dalisuite.errors import InputError
from dalisuite.runtime.installers import run_uv, uv_reason


def holds(marker: Marker, python: str, groups: tuple[str, ...] = ()) -> bool:
    """In an image, which is the host's kind of machine with another Python."""
    facts: dict[str, Any] = {
        "python_version": python.rpartition(".")[0],
        "python_full_version": python,
        "implementation_version": python,
        "extra": "",
        "dependency_groups": frozenset(groups),
    }
    return marker.evaluate(facts, context="lock_file")


def lines_of(file: Path, text: str, python: str) -> list[str]:
    try:
        lock = tomllib.loads(text)
        if "lock-version" in lock:
            return list(_of_pylock(lock, python))
        if "version" in lock and "package" in lock:
            return _of_uv_lock(text)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{file} is damaged ({error}); lock the project again") from None
    raise InputError(
        f"{file} is neither a uv.lock nor a pylock.toml; give one, or a requirements file"
    )


def _of_pylock(lock: dict[str, Any], python: str) -> Iterator[str]:
    if not lock["lock-version"].startswith("1."):
        raise InputError(f"it has version {lock['lock-version']}; export a requirements file")
    groups = tuple(lock.get("default-groups", ()))
    for package in lock["packages"]:
        name, vcs, archive = (package.get(key) for key in ("name", "vcs", "archive"))
        if "marker" in package and not holds(Marker(package["marker"]), python, groups):
            continue
        if folder := package.get("directory"):
            if folder["path"] != "." and not folder.get("editable"):  # or it is the project's own
                yield f"{name} @ {quote(folder['path'])}"
        elif vcs:
            below = f"#subdirectory={vcs['subdirectory']}" if "subdirectory" in vcs else ""
            yield f"{name} @ {vcs['type']}+{vcs['url']}@{vcs['commit-id']}{below}"
        else:
            files = [archive, package.get("sdist"), *package.get("wheels", ())]
            hashes = [file.get("hashes", {}).get("sha256") for file in files if file]
            place = archive and (archive.get("url") or quote(archive["path"]))
            pin = f"{name} @ {place}" if place else f"{name}=={package['version']}"
            yield " ".join([pin, *(f"--hash=sha256:{each}" for each in hashes if each)])


@functools.cache
def _of_uv_lock(text: str) -> list[str]:
    """The project's dependencies, without its own code, its extras or its groups."""
    packages = tomllib.loads(text)["package"]
    own = next((each["name"] for each in packages if "." in each["source"].values()), None)
    options = "--frozen --all-packages --no-emit-workspace --no-default-groups --no-annotate"
    with tempfile.TemporaryDirectory() as scratch:
        # uv reads a lock only under this name, and beside a project of the same name.
        Path(scratch, "uv.lock").write_text(text, encoding="utf-8")
        project = f'[project]\nname = "{own}"\nversion = "0"' if own else "[tool.uv.workspace]"
        Path(scratch, "pyproject.toml").write_text(project, encoding="utf-8")
        done = run_uv(
            ["export", "--color=never", "--no-header", f"--python={sys.executable}"]
            + options.split(),
            cwd=scratch,
        )
    if done.returncode:
        raise InputError(uv_reason(done.stderr))
    return done.stdout.replace("\\\n", " ").splitlines()
