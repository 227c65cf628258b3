"""Where the package, the workflow's files and the shared cache are."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# A wheel carries the Snakefile, `envs/` and the rest inside the package.
PROJECT = PACKAGE / "_project" if (PACKAGE / "_project").is_dir() else PACKAGE.parent.parent
AUDIT = (
    PACKAGE.parent / "daliaudit" if PROJECT.name == "_project" else PROJECT / "audit/src/daliaudit"
)
"""The package `daliaudit`, of which a wheel carries a copy beside its own."""


def cache_dir() -> Path:
    """The folder that all of a user's working folders share. `suite` has the same rule."""
    if chosen := os.environ.get("DALISUITE_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dalisuite"
