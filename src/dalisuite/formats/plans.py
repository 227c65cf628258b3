"""`plan.json`: the runs that a results folder is expected to hold."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dalisuite.common.files import write_json
from dalisuite.errors import InputError
from dalisuite.formats import migrations, versioned
from dalisuite.formats.experiments import Experiment

FORMAT_VERSION = 4
"""Also that of the tables beside it."""


@dataclass(frozen=True)
class Run:
    experiment: str
    seed: int
    backend: str
    keys: Experiment
    splits: dict[str, str]
    """The folder of each split, from the results folder."""
    hashes: dict[str, str]
    """Of the settings, the code, the image, and the user's own code if there is any."""
    source: str
    """The fingerprint of the data set's source files."""
    machine: dict[str, str] | None = None
    """The one that the plan was made on."""

    @property
    def family(self) -> str:
        """The experiment, with its folds as one."""
        return self.keys.fold.of if self.keys.fold else self.experiment

    @property
    def name(self) -> str:
        return f"{self.experiment}/seed-{self.seed}"

    @property
    def folder(self) -> str:
        return f"runs/{self.name}"


@dataclass(frozen=True)
class Plan:
    runs: list[Run]
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        if not self.runs:
            raise ValueError("it expects no run")


def swept_words(values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in sorted(values.items()):
        yield key, value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def write_plan(results: Path, runs: list[Run]) -> None:
    write_json(results / "plan.json", dataclasses.asdict(Plan(runs)))


def read_plan(results: Path) -> Plan:
    if not (results / "plan.json").is_file():
        raise InputError(f"{results} is not a results folder: it has no plan.json")
    return versioned.read(
        results / "plan.json",
        FORMAT_VERSION,
        lambda stored: versioned.typed(Plan, migrations.plan(stored)),
        "run the workflow again",
    )
