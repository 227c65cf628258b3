"""Write a run's `model/`, which needs nothing else of the run. See docs/formats.md."""

import dataclasses
import shutil
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
import numpy as np

from dalisuite.common.files import file_sha256, write_json
from dalisuite.formats import overlap, saved_model
from dalisuite.formats.records import read_manifest
from dalisuite.formats.saved_model import Code, Recipe
from dalisuite.in_image.jobs.job import Job
from dalisuite.in_image.training.harness.model_code import copy_code
from dalisuite.in_image.training.harness.working_copy import folder_of
from dalisuite.in_image.training.network import by_name
from dalisuite.loading import Preprocess


def save_model(job: Job, variables: dict[str, Any], trained_on: set[bytes]) -> None:
    """`variables` holds `params`, and beside it what the model changes itself."""
    if jax.process_index() != 0:
        return
    if not find_spec("safetensors"):  # an image of the user's own need not have it
        print(f"{job.name}: this image lacks safetensors, so the run leaves no model/", flush=True)
        return
    variables = dict(jax.device_get(variables))
    if job.pretrained:
        from dalisuite.in_image.training.pretrained.finetuning import Finetuning

        params = variables.pop("params")
        variables = Finetuning(job).whole(params, next(iter(variables.values()), {}))
    folder = job.folder / saved_model.FOLDER
    scratch = folder.with_name(f".{folder.name}")
    for stale in (folder, scratch):  # of a job that was killed in its last moment
        shutil.rmtree(stale, ignore_errors=True)
    scratch.mkdir()
    recipe = Recipe(
        framework=job.settings.framework,
        model=job.settings.model.rpartition("/")[2],
        manifest=read_manifest(folder_of(job, "train")),
        preprocess=job.preprocess,
        reader=job.settings.reader,
        origin={
            "experiment": job.experiment,
            "seed": job.seed,
            "steps": job.steps,
            "hashes": {**job.hashes, "data": job.manifest.sha256},
            **job.credit,
        },
        model_args=job.settings.model_args,
        backbone=job.pretrained and job.pretrained["backbone"],
    )
    code = copy_code(job, scratch) if "model" in job.named_files else None
    write_model(scratch, recipe, variables, code, trained_on)
    scratch.rename(folder)


def write_model(
    folder: Path,
    recipe: Recipe,
    variables: Any,
    code: Code | None = None,
    trained_on: Iterable[bytes] = (),
) -> None:
    write_weights(folder / saved_model.WEIGHTS, variables, overlap.as_metadata(trained_on))
    manifest, preprocess = recipe.manifest, Preprocess(**recipe.preprocess)
    description = saved_model.Description(
        framework=recipe.framework,
        model=recipe.model,
        model_args=recipe.model_args,
        classes=manifest.classes,
        input_shape=[*(preprocess.crop or n or 0 for n in manifest.shape[:2]), manifest.channels],
        preprocessing=saved_model.preprocessing(manifest, preprocess, recipe.reader),
        weights_sha256=file_sha256(folder / saved_model.WEIGHTS),
        origin=recipe.origin,
        backbone=recipe.backbone,
        code=code,
    )
    write_json(folder / saved_model.DESCRIPTION, dataclasses.asdict(description))


def write_weights(file: Path, variables: Any, metadata: dict[str, str] | None = None) -> None:
    from safetensors.numpy import save

    tensors = {name: np.array(leaf, order="C") for name, leaf in by_name(variables).items()}
    file.write_bytes(save(tensors, metadata))
