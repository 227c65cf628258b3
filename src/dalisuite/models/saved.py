"""Find the `model/` folder that a user means, and check that it is whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from dalisuite.common.files import file_sha256
from dalisuite.errors import InputError
from dalisuite.formats import migrations, runs
from dalisuite.formats.saved_model import (
    DESCRIPTION,
    FOLDER,
    WEIGHTS,
    Description,
    read_description,
)
from dalisuite.models.workers import Workers, workers_for


@dataclass(frozen=True)
class Model:
    folder: Path
    description: Description
    workers: Workers


@contextmanager
def open_model(path: Path, configfile: Path | None) -> Iterator[Model]:
    """`configfile` names the images to run it in."""
    with workers_for(configfile) as workers:
        yield _whole_model(path, workers)


def _whole_model(path: Path, workers: Workers) -> Model:
    if not path.exists():
        raise InputError(f"{path} does not exist; name a run's folder, or a copy of its model/")
    path = path.parent if path.name in (DESCRIPTION, WEIGHTS, runs.RECORD) else path
    folders = (folder for folder in (path, path / FOLDER) if (folder / DESCRIPTION).is_file())
    folder = next(folders, None) or _from_checkpoint(path, workers)
    description = read_description(folder)
    for name in [WEIGHTS, *([description.code.file] if description.code else [])]:
        if not (folder / name).is_file():
            raise InputError(f"{folder / name} is missing; copy the whole folder")
    if file_sha256(folder / WEIGHTS) != description.weights_sha256:
        raise InputError(f"{folder / WEIGHTS} is cut off or changed; copy the model again")
    return Model(folder, description, workers)


def _from_checkpoint(run: Path, workers: Workers) -> Path:
    """A run that has no `model/` gets one in the scratch folder, and stays as it is."""
    if not (found := migrations.checkpoint_for_model(run)):
        raise InputError(_why_no_model(run))
    checkpoint, recipe = found
    workers.run(recipe.framework, "from_checkpoint", checkpoint, asdict(recipe), workers.scratch)
    return workers.scratch


def _why_no_model(path: Path) -> str:
    if runs.has_finished(path):
        return (
            f"{path / FOLDER / DESCRIPTION} is missing. A program leaves no model/; "
            "for another run, `dalisuite run` makes it again"
        )
    if (path / runs.UNFINISHED).exists():
        return f"{path} has not finished; `dalisuite run` continues it"
    patterns = (f"{start}seed-*/{runs.RECORD}" for start in ("", "*/", "runs/*/"))
    below = sorted(file.parent for pattern in patterns for file in path.glob(pattern))
    example = below[0] if below else "results/runs/EXPERIMENT/seed-0"
    return f"{path} holds no {DESCRIPTION} and no finished run; name a folder such as {example}"
