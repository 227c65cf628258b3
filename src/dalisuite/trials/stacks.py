"""A stack: requirements to try, with a results folder of its own beside the user's."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from dalisuite.common.files import replacing, value_sha256, write_json
from dalisuite.errors import InputError
from dalisuite.formats import versioned
from dalisuite.plan.planner import Planner
from dalisuite.runtime.images import Image, choose_image
from dalisuite.runtime.pins import listed
from dalisuite.runtime.requirements import parse_requirement
from dalisuite.runtime.resolver import lock_stack, newest

TRIALS = Path("results/trials")
_FORMAT_VERSION = 1
_MOST = 100


@dataclass(frozen=True)
class Stack:
    requirements: Sequence[str] = ()
    """As the user gave them. The locked stack has none."""
    packages: dict[str, list[str]] = field(default_factory=dict)
    """What `images.packages` would be, for each image that the requirements change."""
    refusals: dict[str, str] = field(default_factory=dict)
    """By image, why there is no lock."""

    @property
    def name(self) -> str:
        return " ".join(self.requirements) or "locked"

    @property
    def folder(self) -> Path:
        plain = self.name.replace("==", "-").replace(" ", "_")
        safe = re.sub(r"[^\w.-]", "_", plain)[:80]
        return TRIALS / (safe if safe == plain else f"{safe}-{value_sha256(plain)[:8]}")


@dataclass(frozen=True, kw_only=True)
class StackPlanner(Planner):
    """The user's plan, on a stack's images."""

    locked: Planner
    stack: Stack

    @cached_property
    def images(self) -> dict[str, Image]:
        changed = self.stack.packages.items()
        return self.locked.images | {n: _image(self.locked, n, asked) for n, asked in changed}

    def source(self, dataset: str) -> str:
        return self.locked.source(dataset)

    def declares_validation(self, dataset: str) -> bool:
        return self.locked.declares_validation(dataset)


def planner_of(stack: Stack, locked: Planner) -> Planner:
    return StackPlanner(locked.config, locked.gpus, locked.capabilities, locked=locked, stack=stack)


def axes_of(words: Iterable[str]) -> list[list[str]]:
    """The requirements for each package. One stack takes one from each list."""
    axes: dict[str, dict[str, None]] = {}
    for wanted in map(parse_requirement, words):
        axes.setdefault(wanted.name, {})[str(wanted)] = None
    if (count := math.prod(map(len, axes.values()))) > _MOST:
        raise InputError(f"these requirements make {count:,} stacks, and {_MOST} are allowed")
    return [list(axis) for axis in axes.values()]


def grid(axes: list[list[str]]) -> list[Sequence[str]]:
    return list(itertools.product(*axes))


def images_with(package: str, locked: Planner) -> list[str]:
    """Of the selected experiments' images, those that ask for a package, or else that hold it."""
    experiments = locked.config["experiments"]
    names = dict.fromkeys(experiments[name]["framework"] for name in locked.config["select"])
    images = [locked.images[name] for name in names if not locked.images[name].source]
    if not images:
        raise InputError(
            "the selected experiments run in an image of your own, which has no lock to change; "
            "run them in each image, and use `dalisuite compare`"
        )
    asking = [image for image in images if package in _asked_for(image)]
    holding = [image for image in images if package in image.versions]
    return [image.name for image in asking or holding or images]


def lock(requirements: Sequence[str], locked: Planner) -> Stack:
    """Resolve a stack. Where that fails, it holds the reason."""
    wanted: dict[str, list[str]] = {}
    for text in requirements:
        for name in images_with(parse_requirement(text).name, locked):
            wanted.setdefault(name, []).append(text)
    packages, refusals = {}, {}
    for name, texts in wanted.items():
        start = locked.images[name]
        try:
            given = [*start.packages, *(_pinned_if_bare(text, start) for text in texts)]
            asked = list({parse_requirement(text).name: text for text in given}.values())
            if not Path((image := _image(locked, name, asked)).lock).exists():
                lock_stack(image, start)
            packages[name] = asked
        except InputError as error:
            refusals[name] = str(error)
    return Stack(requirements, packages, refusals)


def write_stack(stack: Stack) -> None:
    content = {"format_version": _FORMAT_VERSION, **dataclasses.asdict(stack)}
    write_json(stack.folder / "stack.json", content)
    (stack.folder.parents[1] / "data").mkdir(exist_ok=True)
    with replacing(stack.folder / "data") as link:
        link.symlink_to("../../data")


def read_stack(folder: Path) -> Stack:
    build, remedy = versioned.fields_of(Stack), "`dalisuite try` makes it"
    return versioned.read(folder / "stack.json", _FORMAT_VERSION, build, remedy)


def _image(locked: Planner, name: str, packages: Sequence[str]) -> Image:
    own = locked.images[name]
    image = choose_image(name, own.flavour, None, packages)
    return own if image.digest == own.digest else dataclasses.replace(image, is_trial=True)


def _asked_for(image: Image) -> set[str]:
    ours = listed(image.ingredients["wheels"].with_suffix(".in"))
    return {parse_requirement(str(each)).name for each in [*ours, *image.packages]}


def _pinned_if_bare(text: str, image: Image) -> str:
    """Or a stored lock would stand in for the newest version for ever."""
    return text if parse_requirement(text).specifier else f"{text}=={newest(image, text)}"
