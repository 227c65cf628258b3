"""Notice a pin in `envs/*.in` that its lock does not follow."""

import re
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from dalisuite.errors import InputError
from dalisuite.runtime.requirements import locked_versions, text_of


def require_locked(envs: Path) -> None:
    """Images are built from the locks alone, so such a pin would change nothing."""
    for source in sorted(envs.glob("*.in")):
        locked = locked_versions(source.with_suffix(".lock"))
        for line in _lines(source):
            wanted = _requirement(source, line)
            found = locked.get(canonicalize_name(wanted.name))
            if found is None or not wanted.specifier.contains(found, prereleases=True):
                name = re.split(r"[.-]", source.name)[0]
                raise InputError(
                    f"envs/{source.name} asks for {line}, and its lock has {found or 'none'}; "
                    f"run `dalisuite lock {name}`"
                )


def listed(source: Path) -> list[Requirement]:
    return [_requirement(source, line) for line in _lines(source)]


def _lines(source: Path) -> Iterator[str]:
    for line in (line.partition("#")[0].strip() for line in text_of(source).splitlines()):
        if line.startswith("-r "):
            yield from _lines(source.with_name(line[3:].strip()))
        elif line and not line.startswith("-"):
            yield line


def _requirement(source: Path, line: str) -> Requirement:
    if source.name.endswith(".conda.in"):  # to conda, `python=3.12` means any 3.12
        line = re.sub(r"(?<=\w)=([\d.]*\d)(\.?\*)?(=.*)?$", r"==\1.*", line)
    try:
        return Requirement(line)
    except InvalidRequirement:
        raise InputError(f"envs/{source.name}: {line!r} is not a package and a version") from None
