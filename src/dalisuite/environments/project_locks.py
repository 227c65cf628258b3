"""Turn a project's `uv.lock` or `pylock.toml` into the lines of a requirements file."""

import functools
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import tomllib
from packaging.markers import Marker

from dalisuite.environments.installers import run_uv
from dalisuite.errors import InputError

_EXPORT = "--frozen --all-packages --no-emit-workspace --no-default-groups --no-annotate".split()


def holds(marker: Marker, python: str, groups: Iterable[str] = ()) -> bool:
    """In an image, which is the host's kind of machine with another Python."""
    facts: dict[str, Any] = {
        "python_version": python.rpartition(".")[0],
        "python_full_version": python,
        "implementation_version": python,
        "extra": "",
        "dependency_groups": frozenset(groups),
    }
    return marker.evaluate(facts, context="lock_file")


def lines_of(text: str, python: str) -> list[str]:
    try:
        lock = tomllib.loads(text)
        if "lock-version" in lock:
            return list(_of_pylock(lock, python))
        if "version" in lock and "package" in lock:
            return _of_uv_lock(text)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"it is damaged ({error}); lock the project again") from None
    raise InputError("it is neither a uv.lock nor a pylock.toml; give one, or a requirements file")


def _of_pylock(lock: dict[str, Any], python: str) -> Iterator[str]:
    if not lock["lock-version"].startswith("1."):
        raise InputError(f"it has version {lock['lock-version']}; export a requirements file")
    groups = lock.get("default-groups", ())
    for package in lock["packages"]:
        name, archive = package["name"], package.get("archive")
        if "marker" in package and not holds(Marker(package["marker"]), python, groups):
            continue
        if folder := package.get("directory"):
            if folder["path"] != "." and not folder.get("editable"):  # or it is the project's own
                yield f"{name} @ {quote(folder['path'])}"
        elif vcs := package.get("vcs"):
            below = f"#subdirectory={vcs['subdirectory']}" if "subdirectory" in vcs else ""
            yield f"{name} @ {vcs['type']}+{vcs['url']}@{vcs['commit-id']}{below}"
        else:
            files = [archive, package.get("sdist"), *package.get("wheels", ())]
            hashes = [each for file in files if file for each in file.get("hashes", {}).items()]
            place = archive and (archive.get("url") or quote(archive["path"]))
            pin = f"{name} @ {place}" if place else f"{name}=={package['version']}"
            yield " ".join([pin, *(f"--hash={algorithm}:{digest}" for algorithm, digest in hashes)])


@functools.cache
def _of_uv_lock(text: str) -> list[str]:
    """The project's dependencies, without its own code, its extras or its groups."""
    packages = tomllib.loads(text)["package"]
    own = next((each["name"] for each in packages if "." in each["source"].values()), None)
    with tempfile.TemporaryDirectory() as scratch:
        # uv reads a lock only under this name, and beside a project of the same name.
        Path(scratch, "uv.lock").write_text(text, encoding="utf-8")
        project = f'[project]\nname = "{own}"\nversion = "0"' if own else "[tool.uv.workspace]"
        Path(scratch, "pyproject.toml").write_text(project, encoding="utf-8")
        text = run_uv(
            "export", f"--project={scratch}", f"--python={sys.executable}", "--no-header", *_EXPORT
        )
    return text.replace("\\\n", " ").splitlines()
