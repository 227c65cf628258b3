"""What `try` was asked to vary. A stack takes one choice from each axis."""

import itertools
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from dalisuite.common.text import printable
from dalisuite.config.planner import FRAMEWORKS
from dalisuite.environments.package_lists import named_file, normal
from dalisuite.environments.requirements import family, parse_requirement
from dalisuite.errors import InputError

_MOST = 100
Kind = Enum("Kind", "PACKAGES VARIABLE IMAGE")


@dataclass(frozen=True)
class Choice:
    kind: Kind
    key: str
    """The package, the variable or the image. All requirements files share one key."""
    value: str

    def __str__(self) -> str:
        if self.kind is Kind.PACKAGES:
            return self.value
        return f"{'--image ' * (self.kind is Kind.IMAGE)}{self.key}={self.value}"


Axes = Sequence[Sequence[Choice]]


def package(word: str, way_back: Path = Path()) -> Choice:
    """`way_back` leads from the working folder to the one in which the word was typed."""
    if any(os.path.isfile(Path(word, name)) for name in ("pyproject.toml", "setup.py")):
        raise InputError(
            f"{printable(word)} is a project's folder here; give a wheel of it (`uv build "
            "--wheel` makes one), or add a version if you mean a package of that name"
        )
    entry = normal(word, way_back)
    key = "-r" if named_file(entry) else family(parse_requirement(entry).name)
    return Choice(Kind.PACKAGES, key, entry)


def variable(word: str) -> Choice:
    name, equals, value = word.partition("=")
    if not (name and equals):
        raise InputError(f"--env {printable(word)}: write it as NAME=VALUE")
    return Choice(Kind.VARIABLE, name, value)


def image(word: str, way_back: Path = Path()) -> Choice:
    name, _, place = word.partition("=")
    if name not in FRAMEWORKS or not place:
        raise InputError(f"--image {printable(word)}: write it as flax=PATH or paxml=PATH")
    if "://" in place:
        return Choice(Kind.IMAGE, name, place)
    if not os.path.exists(path := Path(place).expanduser()):
        raise InputError(
            f"--image {name}: {printable(place)} does not exist; "
            "give a SIF, a sandbox folder or a docker:// address"
        )
    return Choice(Kind.IMAGE, name, os.path.normpath(way_back / path))


def axes_of(choices: Iterable[Choice]) -> Axes:
    axes: dict[tuple[Kind, str], list[Choice]] = {}
    for choice in dict.fromkeys(choices):
        axes.setdefault((choice.kind, choice.key), []).append(choice)
    if (count := math.prod(map(len, axes.values()))) > _MOST:
        raise InputError(f"these choices make {count:,} stacks, and {_MOST} are allowed")
    return list(axes.values())


def grid(axes: Axes) -> list[Sequence[Choice]]:
    return list(itertools.product(*axes))
