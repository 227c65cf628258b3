"""Which config a working folder's results were made from, so that `check` can read it again."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dalisuite.common.files import write_json
from dalisuite.errors import InputError
from dalisuite.formats.plans import Run, machine_changes, read_plan
from dalisuite.plan.config import resolve
from dalisuite.plan.config_files import Config, merged, read_config
from dalisuite.plan.place import Place, here
from dalisuite.plan.planner import Planner

COPY_OF = "_copy_of"
"""In the copy of the user's config files that Snakemake reads: the paths of the originals."""
_FILE = Path("resources/origin.json")


@dataclass(frozen=True)
class Origin:
    config: Config
    """The user's files and overrides, merged."""
    files: list[str]
    overrides: Config
    gpus: int
    capabilities: list[str] = dataclasses.field(default_factory=list)
    place: dict[str, Any] = dataclasses.field(default_factory=dict)

    def planner(self, resolved: Config) -> Planner:
        return Planner(resolved, self.gpus, self.capabilities, Place(**self.place))

    @property
    def moves(self) -> str:
        """What is other about this machine than about the one of the last run."""
        return machine_changes(self.place.get("machine"), here().machine)

    @property
    def is_default(self) -> bool:
        return not self.config

    @property
    def name(self) -> str:
        given = "the workflow's own config" if self.config and not self.overrides else ""
        files = ", ".join(self.files) or given or "the default config"
        return files + (f" with --config {', '.join(self.overrides)}" if self.overrides else "")


@dataclass(frozen=True)
class Expectation:
    runs: list[Run]
    basis: str
    """What they come from."""
    in_working_folder: bool = False
    warnings: tuple[str, ...] = ()


def movable(files: Iterable[str | Path]) -> list[str]:
    """Paths inside the working folder count from it, so that it can be renamed."""
    real = [Path(file).parent.resolve() / Path(file).name for file in files]
    return [os.path.relpath(f) if f.is_relative_to(Path.cwd()) else str(f) for f in real]


def write_origin(origin: Origin) -> None:
    write_json(_FILE, dataclasses.asdict(origin))


def read_origin(folder: Path) -> Origin | None:
    try:
        stored: Any = json.loads((folder / _FILE).read_bytes())
        return Origin(**stored)
    except FileNotFoundError:
        return None
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{folder / _FILE} is damaged ({error}); delete it and run again"
        ) from None


def working_folder_origin(results: Path) -> Origin | None:
    """None for a copy of a results folder."""
    place = Path(os.path.abspath(results))
    return read_origin(place.parent) if place.name == "results" else None


def expectation(results: Path) -> Expectation:
    """What a working folder's config, data and code ask for now. In a copy, the stored plan."""
    stored, place = read_plan(results), Path(os.path.abspath(results))
    folder, origin = place.parent, working_folder_origin(results)
    if origin is None:
        basis = f"{results / 'plan.json'}, since no working folder's config goes with it"
        was_run_here = place.name == "results" and (folder / ".snakemake").is_dir()
        lost = f"{_FILE} is gone, so later edits to the config and the data go unseen; run again"
        return Expectation(stored, basis, warnings=(lost,) if was_run_here else ())
    config, basis = origin.config, f"{origin.name}, as it is now"
    warnings: tuple[str, ...] = ()
    if origin.config and not (origin.files or origin.overrides):
        basis = f"the last run's copy of {origin.name}, since only Snakemake can read today's"
    with contextlib.chdir(folder):  # paths in a config count from the working folder
        if gone := [file for file in origin.files if not Path(file).is_file()]:
            basis = f"the last run's copy of {origin.name}"
            warnings = (f"{gone[0]} is gone, so later edits to it go unseen",)
        elif origin.files:
            config = merged([*(read_config(Path(file)) for file in origin.files), origin.overrides])
        if moves := origin.moves:
            warnings += (f"machine: these results are not of this machine ({moves})",)
        return Expectation(origin.planner(resolve(config)).runs, basis, True, warnings)
