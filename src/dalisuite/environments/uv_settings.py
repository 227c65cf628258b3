"""Keep the uv settings of the user's own project from choosing a stack's versions."""

import contextlib
import os
import re
from pathlib import Path

import tomllib

from dalisuite.environments.installers import NO_PROJECT, Unanswered
from dalisuite.environments.requirements import text_of

_CHOOSES_VERSIONS = re.compile(
    r"(override|constraint|exclude)-dep|dependency-metadata|exclude-newer|resolution|prerelease"
    r"|fork-strategy|upgrade|universal|torch-backend|no-(deps|emit|strip|binary|build$)|only-binary"
)
_FINDS_PACKAGES = re.compile(r".*(index|find-links|keyring|insecure-host|proxy)")


def project_options() -> list[str]:
    """uv takes all of a project's settings or none, and only those that find packages may hold."""
    keys: set[str] = set()
    for folder in () if os.getenv("UV_NO_CONFIG") else (Path.cwd(), *Path.cwd().parents):
        project = _read(folder / "pyproject.toml").get("tool", {}).get("uv", {})
        for settings in (project, _read(folder / "uv.toml")):
            keys.update(settings, settings.get("pip", ()))
    if not any(map(_FINDS_PACKAGES.match, keys)):
        return [NO_PROJECT]
    for key in filter(_CHOOSES_VERSIONS.match, sorted(keys)):
        raise Unanswered(
            f"your pyproject.toml or uv.toml sets {key}, which could change a version, and "
            "also says where packages are; set UV_NO_CONFIG=1, and name your index in UV_INDEX"
        )
    return []


def _read(file: Path) -> dict:
    with contextlib.suppress(OSError, ValueError):  # uv says what is wrong with it
        return tomllib.loads(text_of(file))
    return {}
