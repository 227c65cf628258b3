"""What users ask of packages, and what locks say of them."""

import re
from collections.abc import Mapping
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from dalisuite.errors import InputError

# `dali` on an index is another project, which would install, change nothing and pass.
_ALIASES = dict.fromkeys(["dali", "nvidia-dali"], "nvidia-dali-cuda120")
_ENTRY = re.compile(r"^([\w.-]+)==?([^=\s;]+).*", re.MULTILINE)  # uv's form, or conda's


def parse_requirement(text: str) -> Requirement:
    try:
        wanted = Requirement(text)
    except InvalidRequirement:
        raise InputError(
            f"{text!r} is not a requirement; write it as jax, jax==0.11.2 or 'jax<0.12'"
        ) from None
    if wanted.url or wanted.marker:
        raise InputError(
            f"{text!r}: give a name and versions alone. Locks hold no addresses; to add an index "
            "or a folder of wheels, set UV_INDEX or UV_FIND_LINKS"
        )
    name = canonicalize_name(wanted.name)
    wanted.name = _ALIASES.get(name, name)
    return wanted


def text_of(file: Path) -> str:
    """Of a lock or a list of packages. A missing one names none."""
    return file.read_text(encoding="utf-8-sig", errors="replace") if file.exists() else ""


def lock_entries(lock: Path) -> dict[str, str]:
    """Each package's line, with its hashes."""
    text = text_of(lock).replace("\\\n", " ")
    return {canonicalize_name(m[1]): " ".join(m[0].split()) for m in _ENTRY.finditer(text)}


def locked_versions(lock: Path) -> dict[str, str]:
    return {canonicalize_name(m[1]): m[2] for m in _ENTRY.finditer(text_of(lock))}


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """`OLD -> NEW` for each package that differs."""
    names = sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
    return {name: f"{old.get(name, 'none')} -> {new.get(name, 'none')}" for name in names}
