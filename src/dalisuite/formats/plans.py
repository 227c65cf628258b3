"""`plan.json`: the runs that a results folder is expected to hold."""

import dataclasses
import json
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dalisuite.common.files import write_json
from dalisuite.errors import InputError
from dalisuite.formats import versioned

FORMAT_VERSION = 3
PROGRAM_KEYS = ("script", "notebook", "command")


@dataclass(frozen=True)
class Run:
    experiment: str
    seed: int
    dataset: str
    backend: str
    min_accuracy: float
    settings: dict[str, Any]
    splits: dict[str, str]
    """The folder of each split, from the results folder."""
    hashes: dict[str, str]
    """Of the settings, the code, the image, and the user's own code if there is any."""
    source: str
    """The fingerprint of the data set's source files."""
    accuracy_tag: str | None = None
    """Where a script logs its test accuracy."""
    sweep: dict[str, Any] | None = None
    """For a combination: the sweep that it is `of`, and its `values`."""
    accuracy_pattern: str | None = None
    """Finds a program's test accuracy in its output."""
    tags: dict[str, str] | None = None
    """A program's own names for the suite's curves."""
    machine: dict[str, str] | None = None
    """The one that the plan was made on."""
    fold: dict[str, Any] | None = None
    """For a fold: the experiment that it is `of`, and its `number`."""
    metric: str = "accuracy"
    min_balanced_accuracy: float = 0

    @property
    def family(self) -> str:
        """The experiment, with its folds as one."""
        return self.fold["of"] if self.fold else self.experiment

    @property
    def name(self) -> str:
        return f"{self.experiment}/seed-{self.seed}"

    @property
    def folder(self) -> str:
        return f"runs/{self.name}"

    @property
    def is_program(self) -> bool:
        return is_program(self.settings)

    @property
    def has_accuracy(self) -> bool:
        return not self.is_program or bool(self.accuracy_tag or self.accuracy_pattern)


def is_program(settings: Container[str]) -> bool:
    return any(key in settings for key in PROGRAM_KEYS)


def machine_changes(old: Mapping[str, str] | None, new: Mapping[str, str] | None) -> str:
    """Empty if the two are one machine, or if either is unknown."""
    pairs = ((key, was, (new or {}).get(key, was)) for key, was in sorted((old or {}).items()))
    return ", ".join(f"{key} {was} -> {now}" for key, was, now in pairs if was != now)


def swept_words(values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in sorted(values.items()):
        yield key, value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def write_plan(results: Path, runs: list[Run]) -> None:
    plan = {"format_version": FORMAT_VERSION, "runs": [dataclasses.asdict(run) for run in runs]}
    write_json(results / "plan.json", plan)


def read_plan(results: Path) -> list[Run]:
    return version_and_runs(results)[1]


def version_and_runs(results: Path) -> tuple[int, list[Run]]:
    """The version is also that of the tables."""

    def build(plan: Any) -> tuple[int, list[Run]]:
        if not plan["runs"]:
            raise ValueError("it expects no run")
        return plan["format_version"], [Run(**run) for run in plan["runs"]]

    if not (results / "plan.json").is_file():
        raise InputError(f"{results} is not a results folder: it has no plan.json")
    return versioned.read(results / "plan.json", FORMAT_VERSION, build, "run the workflow again")
