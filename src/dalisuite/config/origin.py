"""Which config a working folder's results were made from, so that `check` can read it again."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dalisuite.common.files import write_json
from dalisuite.config.files import Keys, merged, read_config
from dalisuite.config.place import Place, this_machine
from dalisuite.config.planner import Planner
from dalisuite.config.resolving import Config, resolve
from dalisuite.errors import InputError
from dalisuite.formats import versioned
from dalisuite.formats.findings import Finding, warning
from dalisuite.formats.plans import Run, read_plan, write_plan

COPY_OF = "_copy_of"
"""In the copy of the user's config files that Snakemake reads: the paths of the originals."""
_FILE = Path("resources/origin.json")


@dataclass(frozen=True)
class Origin:
    config: Keys
    """The user's files and overrides, merged."""
    files: list[str]
    overrides: Keys
    gpus: int
    capabilities: list[str] = dataclasses.field(default_factory=list)
    place: Place = Place()

    def planner(self, resolved: Config) -> Planner:
        return Planner(resolved, self.gpus, self.capabilities, self.place)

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
    findings: Sequence[Finding] = ()


def movable(files: Iterable[str | Path]) -> list[str]:
    """Paths inside the working folder count from it, so that it can be renamed."""
    real = [Path(file).parent.resolve() / Path(file).name for file in files]
    return [os.path.relpath(f) if f.is_relative_to(Path.cwd()) else str(f) for f in real]


def plan_from(file: Path, results: Path) -> None:
    """`file` is what the rule `resolve_config` wrote."""
    origin = versioned.typed(Origin, json.loads(file.read_bytes())["origin"])
    runs = origin.planner(resolve(origin.config)).runs
    write_origin(origin)
    write_plan(results, runs)


def write_origin(origin: Origin) -> None:
    write_json(_FILE, dataclasses.asdict(origin))


def read_origin(folder: Path) -> Origin | None:
    try:
        return versioned.typed(Origin, json.loads((folder / _FILE).read_bytes()))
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
    stored, place = read_plan(results).runs, Path(os.path.abspath(results))
    folder, origin = place.parent, working_folder_origin(results)
    if origin is None:
        basis = f"{results / 'plan.json'}, since no working folder's config goes with it"
        was_run_here = place.name == "results" and (folder / ".snakemake").is_dir()
        lost = [warning("config", "gone", file=str(_FILE))] if was_run_here else []
        return Expectation(stored, basis, findings=lost)
    config, basis = origin.config, f"{origin.name}, as it is now"
    findings = []
    if origin.config and not (origin.files or origin.overrides):
        basis = f"the last run's copy of {origin.name}, since only Snakemake can read today's"
    with contextlib.chdir(folder):  # paths in a config count from the working folder
        if gone := [file for file in origin.files if not Path(file).is_file()]:
            basis = f"the last run's copy of {origin.name}"
            findings.append(warning("config", "gone", file=gone[0]))
        elif origin.files:
            config = merged([*(read_config(Path(file)) for file in origin.files), origin.overrides])
        origin = dataclasses.replace(origin, place=Place(this_machine(), origin.place.variables))
        return Expectation(origin.planner(resolve(config)).runs, basis, True, findings)
