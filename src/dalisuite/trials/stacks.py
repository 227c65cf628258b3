"""A stack: packages, variables and images to try, with a results folder of its own."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from dalisuite.common.files import replacing, value_sha256, write_json
from dalisuite.config.planner import Planner
from dalisuite.environments.images import Image, choose_image, with_packages
from dalisuite.formats import versioned

TRIALS = Path("results/trials")
_FORMAT_VERSION = 1
_LONGEST_NAME = 60
_DETERMINISTIC = "--xla_gpu_deterministic_ops"


@dataclass(frozen=True)
class Stack:
    requirements: Sequence[str] = ()
    """Its choices, as they are shown. The locked stack has none."""
    packages: dict[str, list[str]] = field(default_factory=dict)
    """What `images.packages` would be, for each image that the requirements change."""
    refusals: dict[str, str] = field(default_factory=dict)
    """By image, why there is no lock."""
    env: dict[str, str] = field(default_factory=dict)
    images: dict[str, str] = field(default_factory=dict)
    """The user's own, in place of ours."""
    is_repeat: bool = False
    """It trains a baseline a second time."""

    @property
    def full_name(self) -> str:
        return (" ".join(self.requirements) or "locked") + " again" * self.is_repeat

    @property
    def name(self) -> str:
        return shortened(self.full_name)

    @property
    def repeated(self) -> "Stack":
        return dataclasses.replace(self, is_repeat=True)

    @property
    def folder(self) -> Path:
        plain = self.full_name.replace("==", "-").replace(" ", "_")
        safe = re.sub(r"[^\w.-]", "_", plain, flags=re.ASCII).lstrip("-._")[:80]
        return TRIALS / (safe if safe == plain else f"{safe}-{value_sha256(plain)[:8]}")

    def lock(self, image: str) -> Path:
        """Apart from the user's locks, since each trial resolves anew."""
        return dataclasses.replace(self, is_repeat=False).folder / f"{image}.lock"


def shortened(name: str) -> str:
    """Without its folders and addresses, and then without its end. A hash keeps two apart."""
    if len(name) <= _LONGEST_NAME:
        return name
    brief = re.sub(r"(?<=@[0-9a-f]{8})[0-9a-f]+|-[^-\s]+-[^-\s]+-[^-\s]+(?=\.whl)", "", name)
    brief, room = re.sub(r"[^\s=]*/", "", brief), _LONGEST_NAME - len(" #123456")
    brief = brief if len(brief) <= room else f"{brief[: room - 3]}..."
    return f"{brief} #{value_sha256(name)[:6]}"


@dataclass(frozen=True, eq=False, kw_only=True)
class StackPlanner(Planner):
    """The user's plan, on a stack's images."""

    locked: Planner
    stack: Stack

    @cached_property
    def images(self) -> dict[str, Image]:
        own = {name: choose_image(name, "own", place) for name, place in self.stack.images.items()}
        images = self.locked.images | own
        for name, packages in self.stack.packages.items():
            image = with_packages(images[name].base, packages, self.stack.lock(name))
            if image.digest != images[name].digest:
                images[name] = dataclasses.replace(image, is_trial=True)
        return images

    def backend(self, name: str) -> str:
        return self.locked.backend(name)

    def source(self, dataset: str) -> str:  # type: ignore[override]
        return self.locked.source(dataset)

    def declares_validation(self, dataset: str) -> bool:  # type: ignore[override]
        return self.locked.declares_validation(dataset)


def planner_of(stack: Stack, locked: Planner) -> Planner:
    experiments = {}
    for name, experiment in locked.config.experiments.items():
        env = (experiment.env or {}) | stack.env
        flags = (locked.variables(name) | env).get("XLA_FLAGS", "")
        if locked.backend(name) == "gpu" and _DETERMINISTIC not in flags:
            env["XLA_FLAGS"] = f"{flags} {_DETERMINISTIC}=true".strip()
        experiments[name] = dataclasses.replace(experiment, env=env or None)
    config = dataclasses.replace(locked.config, experiments=experiments)
    machine = (locked.gpus, locked.capabilities, locked.place)
    return StackPlanner(config, *machine, locked=locked, stack=stack)


def write_stack(stack: Stack) -> None:
    content = {"format_version": _FORMAT_VERSION, **dataclasses.asdict(stack)}
    write_json(stack.folder / "stack.json", content)
    (stack.folder.parents[1] / "data").mkdir(exist_ok=True)
    with replacing(stack.folder / "data") as link:
        link.symlink_to("../../data")


def read_stack(folder: Path) -> Stack:
    build, remedy = versioned.fields_of(Stack), "`dalisuite try` makes it"
    return versioned.read(folder / "stack.json", _FORMAT_VERSION, build, remedy)
