"""Write a run's `model/`, which needs nothing else of the run. See docs/formats.md."""

import dataclasses
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
import numpy as np

from dalisuite.common.files import file_sha256, write_json
from dalisuite.formats import saved_model
from dalisuite.jobs.job import Job
from dalisuite.jobs.reads import read_files
from dalisuite.loading import Preprocess
from dalisuite.training.harness.own_code import OWN_PACKAGE
from dalisuite.training.harness.working_copy import manifest_of


def save_model(job: Job, variables: dict[str, Any]) -> None:
    """`variables` holds `params`, and beside it what the model changes itself."""
    if jax.process_index() != 0:
        return
    if not find_spec("safetensors"):  # an image of the user's own need not have it
        print(f"{job.name}: this image lacks safetensors, so the run leaves no model/", flush=True)
        return
    variables = dict(jax.device_get(variables))
    if job.pretrained:
        from dalisuite.training.pretrained.finetuning import Finetuning

        params = variables.pop("params")
        variables = Finetuning.of(job).whole(params, next(iter(variables.values()), {}))
    folder = job.folder / saved_model.FOLDER
    scratch = folder.with_name(f".{folder.name}")
    for stale in (folder, scratch):  # of a job that was killed in its last moment
        shutil.rmtree(stale, ignore_errors=True)
    scratch.mkdir()
    write_weights(scratch / saved_model.WEIGHTS, variables)
    preprocess = Preprocess(**job.preprocess)
    description = saved_model.Description(
        framework=job.settings.framework,
        model=job.settings.model.rpartition("/")[2],
        model_args=job.settings.model_args,
        classes=job.manifest.classes,
        input_shape=list(job.image_shape),
        preprocessing=saved_model.preprocessing(manifest_of(job), preprocess, job.settings.reader),
        weights_sha256=file_sha256(scratch / saved_model.WEIGHTS),
        origin=_origin(job),
        backbone=job.pretrained and job.pretrained["backbone"],
        code=_copy_code(job, scratch) if "model" in job.named_files else None,
    )
    write_json(scratch / saved_model.DESCRIPTION, dataclasses.asdict(description))
    scratch.rename(folder)


def write_weights(file: Path, variables: Any) -> None:
    from safetensors.numpy import save

    file.write_bytes(save({n: np.array(leaf, order="C") for n, leaf in by_name(variables).items()}))


def by_name(variables: Any) -> dict[str, Any]:
    """Each leaf under its path, as in `params/head/kernel`."""
    leaves = jax.tree_util.tree_leaves_with_path(variables)
    return {"/".join(map(_name_of, path)): leaf for path, leaf in leaves}


def _name_of(step: Any) -> str:
    return str(next(getattr(step, name) for name in ("key", "idx", "name") if hasattr(step, name)))


def _origin(job: Job) -> dict[str, Any]:
    return {
        "experiment": job.experiment,
        "seed": job.seed,
        "steps": job.steps,
        "hashes": {**job.hashes, "data": job.manifest.sha256},
        **job.credit,
    }


def _copy_code(job: Job, folder: Path) -> dict[str, Any]:
    """The files that the job read keep their places among each other, and so their imports."""
    read = [name for name in [*job.own_files, *read_files(job.folder)] if os.path.isfile(name)]
    files = {os.path.abspath(name) for name in read}
    is_local = any(Path(file).is_relative_to(Path.cwd()) for file in files)
    working = Path.cwd() if is_local else Path(job.named_files["model"]).parent
    homes = {}
    for name, module in list(sys.modules.items()):
        file = os.path.abspath(getattr(module, "__dict__", {}).get("__file__") or "")
        if file in files and not name.startswith(OWN_PACKAGE):
            depth = name.count(".") + file.endswith("/__init__.py")
            homes[name.partition(".")[0]] = Path(file).parents[depth]
    top = os.path.commonpath([working, *homes.values(), *map(os.path.dirname, files)])

    def inside(path: str | Path) -> str:
        return str(Path("code", os.path.relpath(path, top)))

    for file in files:
        (folder / inside(file)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / inside(file))
    modules = {name: inside(home) for name, home in homes.items()}
    file = inside(job.named_files["model"])
    return {"file": file, "imports_from": inside(working), "modules": modules}
