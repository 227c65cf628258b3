"""Find the `model/` folder that a user means, and check that it is whole."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dalisuite.common.files import file_sha256
from dalisuite.errors import InputError
from dalisuite.formats import runs
from dalisuite.formats.saved_model import (
    DESCRIPTION,
    FOLDER,
    WEIGHTS,
    Description,
    read_description,
)
from dalisuite.inference.workers import Workers


@dataclass(frozen=True)
class Model:
    folder: Path
    description: Description


def open_model(path: Path, workers: Workers) -> Model:
    if not path.exists():
        raise InputError(f"{path} does not exist; name a run's folder, or a copy of its model/")
    path = path.parent if path.name in (DESCRIPTION, WEIGHTS, runs.RECORD) else path
    folders = (folder for folder in (path, path / FOLDER) if (folder / DESCRIPTION).is_file())
    folder = next(folders, None) or _from_checkpoint(path, workers)
    description = read_description(folder)
    for name in [WEIGHTS, *([description.code["file"]] if description.code else [])]:
        if not (folder / name).is_file():
            raise InputError(f"{folder / name} is missing; copy the whole folder")
    if file_sha256(folder / WEIGHTS) != description.weights_sha256:
        raise InputError(f"{folder / WEIGHTS} is cut off or changed; copy the model again")
    return Model(folder, description)


def _from_checkpoint(run: Path, workers: Workers) -> Path:
    """A run of format 1 has no `model/`. It gets one in the scratch folder, and stays as it is."""
    record = runs.finished_record(run) if run.is_dir() else None
    if record is None:
        raise InputError(_no_run(run))
    if "script" in record["settings"]:
        raise InputError(f"{run} is the run of a script, which leaves no model/")
    if record["format_version"] > 1:
        raise InputError(f"{run / FOLDER / DESCRIPTION} is missing; `dalisuite run` makes it again")
    folder, manifest = workers.scratch / FOLDER, _manifest_of(run, record)
    facts = workers.scratch / "run.json"
    facts.write_text(json.dumps({"record": record, "manifest": manifest}))
    workers.run(record["settings"]["framework"], "convert", run, facts, folder)
    return folder


def _no_run(path: Path) -> str:
    if (path / runs.UNFINISHED).exists():
        return f"{path} has not finished; `dalisuite run` continues it"
    patterns = (f"{start}seed-*/{runs.RECORD}" for start in ("", "*/", "runs/*/"))
    below = sorted(file.parent for pattern in patterns for file in path.glob(pattern))
    example = below[0] if below else "results/runs/EXPERIMENT/seed-0"
    return f"{path} holds no {DESCRIPTION} and no finished run; name a folder such as {example}"


def _manifest_of(run: Path, record: runs.Record) -> dict:
    data = run.resolve().parent.parent.parent / "data"
    for file in sorted([*data.glob("*/*/manifest.json"), *data.glob("*/*/train/manifest.json")]):
        with suppress(ValueError, KeyError):
            manifest = json.loads(file.read_bytes())
            if manifest["sha256"] == record["hashes"]["data"]["train"]:
                return manifest
    raise InputError(
        f"{run} has no model/, so its class names must come from the manifest of its training "
        f"data, which is not under {data}; put the run back into its results folder"
    )
