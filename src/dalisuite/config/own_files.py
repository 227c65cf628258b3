"""The user's own files that an experiment names. Its job finds out which others it reads."""

import glob
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dalisuite.common.digests import remembering
from dalisuite.common.files import file_sha256, value_sha256
from dalisuite.errors import InputError
from dalisuite.formats.experiments import Experiment
from dalisuite.formats.runs import OUR_FOLDERS
from dalisuite.paths import PROJECT


@dataclass(frozen=True)
class OwnCode:
    named: dict[str, str]
    """The file behind each of `model`, `augment`, `script` and `notebook`."""
    files: dict[str, str]
    """The SHA-256 of each of those."""
    inputs: str | None
    """One for all that `inputs` names."""

    @property
    def hashes(self) -> dict[str, str]:
        """They hold no folder's name, so that a working folder can move."""
        code = value_sha256(sorted((Path(file).name, sha) for file, sha in self.files.items()))
        found = {"own_code": self.files and code, "inputs": self.inputs}
        return {key: digest for key, digest in found.items() if digest}


def _named_files(experiment: Experiment) -> dict[str, str]:
    """By key, as the user wrote them. A built-in model or augmentation names no file."""
    files = {
        "model": experiment.model.rpartition(":")[0],
        "augment": (experiment.augment or "").rpartition(":")[0],
        "script": experiment.script,
        "notebook": experiment.notebook,
    }
    return {key: file for key, file in files.items() if file}


def folders_of(experiment: Experiment) -> set[Path]:
    """Those that its job must see."""
    places = [place for text in experiment.inputs or () for place in _matches(text)]
    places += filter(Path.is_file, map(_locate, _named_files(experiment).values()))
    return {place if place.is_dir() else place.parent for place in places}


def own_code(name: str, experiment: Experiment) -> OwnCode:
    written, inputs = _named_files(experiment), experiment.inputs or []
    named = {key: _locate(text) for key, text in written.items()}
    lacking = [(key, written[key]) for key in named if not named[key].is_file()]
    lacking += [("inputs", text) for text in inputs if not _matches(text)]
    for key, text in lacking:
        raise InputError(
            f"config.experiments.{name}.{key}: {text} does not exist "
            "(paths count from the working folder)"
        )
    return OwnCode(
        named={key: _shown(file) for key, file in named.items()},
        files={_shown(file): file_sha256(file) for file in named.values()},
        inputs=value_sha256(list(_input_digests(inputs))) if inputs else None,
    )


def _input_digests(inputs: list[str]) -> Iterator[tuple[str, str]]:
    ours = {Path(name).absolute() for name in (*OUR_FOLDERS, ".snakemake", ".git")}
    with remembering() as sha256:
        for place in (place for text in inputs for place in _matches(text)):
            for file in sorted(place.rglob("*")) if place.is_dir() else [place]:
                is_ours = file != place and ours.intersection(file.parents)
                if file.is_file() and "__pycache__" not in file.parts and not is_ours:
                    yield (
                        str(file.relative_to(place) if place.is_dir() else file.name),
                        sha256(str(file)),
                    )


def _matches(text: str) -> list[Path]:
    if (place := _locate(text)).exists():
        return [place]
    return [Path(m).resolve() for m in sorted(glob.glob(os.path.expanduser(text), recursive=True))]


def _locate(file: str) -> Path:
    """The shipped examples serve in any working folder that has none of the name."""
    path = Path(file).expanduser()
    is_shipped = path.parts[:1] == ("examples",) and not path.exists() and (PROJECT / path).exists()
    return (PROJECT / path if is_shipped else path).resolve()


def _shown(file: Path) -> str:
    return os.path.relpath(file) if file.is_relative_to(Path.cwd()) else str(file)
