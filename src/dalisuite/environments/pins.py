"""Read the lists in `envs/*.in`, and notice a pin there that its lock does not follow."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement

from dalisuite.environments.requirements import locked_versions, naming, parse_requirement, text_of
from dalisuite.errors import InputError


@functools.cache
def require_locked(envs: Path) -> None:
    """Images are built from the locks alone, so such a pin would change nothing."""
    for source in sorted(envs.glob("*.in")):
        locked = locked_versions(source.with_suffix(".lock"))
        for wanted in listed(source):
            found = locked.get(wanted.name)
            if found is None or not wanted.specifier.contains(found, prereleases=True):
                raise InputError(
                    f"envs/{source.name} asks for {wanted}, and its lock has {found or 'none'}; "
                    f"run `dalisuite lock {re.split('[.-]', source.name)[0]}`"
                )


def listed(source: Path) -> Iterator[Requirement]:
    for line in text_of(source).splitlines():
        line = line.partition("#")[0].strip()
        if source.match("*.conda.in"):  # to conda, `python=3.12` means any 3.12
            line = re.sub(r"(?<=\w)=([\d.]*\d)(\.?\*)?(=.*)?$", r"==\1.*", line)
        if line.startswith("-r "):
            yield from listed(source.with_name(line.split()[1]))
        elif line and not line.startswith("-"):
            with naming(f"envs/{source.name}"):
                wanted = parse_requirement(line)
            yield wanted
