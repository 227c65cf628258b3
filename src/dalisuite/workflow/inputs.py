"""The rules' input functions. Each also says when its rule's output is out of date, and why.

No input may be `ancient`. Snakemake skips every job behind such an input when its rule runs, even a
forced one. A training job that starts for nothing finds its finished run, and keeps it.
"""

import dataclasses
import json
from pathlib import Path
from typing import Any

from dalisuite.checks import packs, survey
from dalisuite.config.keys import Dataset
from dalisuite.config.origin import read_origin
from dalisuite.environments import apptainer
from dalisuite.environments.code import code_folder, kind_of
from dalisuite.environments.weights.fetching import is_whole
from dalisuite.errors import InputError
from dalisuite.formats.kinds import joined
from dalisuite.formats.plans import Plan, read_plan
from dalisuite.reports import tables
from dalisuite.workflow import internals, placement
from dalisuite.workflow.context import RESULTS, Context

CONFIG = "resources/config.json"


def resolved_config(context: Context, wildcards: Any) -> str:
    content = {"config": context.config.as_json(), "origin": dataclasses.asdict(context.origin)}
    return json.dumps(content, sort_keys=True)


def dataset_config(context: Context, wildcards: Any) -> str:
    """One data set's part of the config, so that no other change starts its packing."""
    keys = dataset(context, wildcards.dataset).model_dump(
        exclude_unset=True, exclude={"folder", "accept"}
    )
    return json.dumps({"config": {"datasets": {wildcards.dataset: keys}}}, sort_keys=True)


def _holding(context: Context, file: str, content: str) -> str:
    if context.plans and Path(file).is_file() and Path(file).read_bytes() != content.encode():
        internals.redo(context.workflow, file, "the config has changed")
    return file


def image(context: Context, name: str) -> str:
    chosen = context.images[name]
    lacks_layer = chosen.has_layer and not Path(chosen.layer_link).is_dir()
    if context.plans and (lacks_layer or not apptainer.can_run(Path(chosen.link))):
        internals.redo(context.workflow, chosen.receipt, "the image that it names cannot be run")
    return chosen.receipt


def code(kind: str) -> str:
    return f"{code_folder(kind)}/__main__.py"


def dataset(context: Context, name: str) -> Dataset:
    if name not in context.config.datasets:
        raise InputError(f"the config has no data set {name!r}")
    return context.config.datasets[name]


def dataset_keys(context: Context, wildcards: Any) -> str:
    content = dataset_config(context, wildcards)
    splits = ["train", "test"]
    if context.plans and context.planner.declares_validation(wildcards.dataset):
        splits.append("validation")
    _redo_packs(context, wildcards.dataset, "", splits)
    return _holding(context, f"resources/datasets/{wildcards.dataset}.json", content)


def download(context: Context, wildcards: Any) -> list[str]:
    builtin = dataset(context, wildcards.dataset).builtin
    return [f"resources/downloads/{builtin}"] if builtin else []


def hold_out(context: Context, wildcards: Any) -> str:
    _redo_packs(context, wildcards.dataset, f"hold-out-{wildcards.share}", ["train", "validation"])
    return f"results/data/{wildcards.dataset}/train/manifest.json"


def _redo_packs(context: Context, name: str, subfolder: str, splits: list[str]) -> None:
    folder = RESULTS / "data" / name / subfolder
    for split in splits if context.plans else ():
        fault = packs.fault(folder / split, context.planner.source(name))
        for other in splits:  # the job writes them all, and any one may be all that is left
            internals.redo(context.workflow, f"{folder}/{other}/manifest.json", fault)


def surveyed(context: Context, wildcards: Any) -> list[Any]:
    data = RESULTS / "data" / wildcards.dataset
    splits = [data / "train", data / "test"]
    if context.plans:
        source = context.planner.source(wildcards.dataset)
        if not survey.covers_all_splits(data) or any(packs.fault(s, source) for s in splits):
            internals.redo(context.workflow, str(data / survey.FILE), "its data has changed")
    return [f"{split}/manifest.json" for split in splits]


def weights(context: Context, name: str) -> list[str]:
    """An experiment's pretrained weights, if it has any."""
    if not (source := context.planner.weights(name)):
        return []
    files = [f"{source.folder}/{file}" for file in ("weights.json", "model.safetensors")]
    for file in files if context.plans and not is_whole(Path(source.folder)) else ():
        internals.redo(context.workflow, file, "the weights are not as they were fetched")
    return files


def training(context: Context, wildcards: Any) -> list[str]:
    """All that a training job reads: its image, its code, the user's files, weights and data."""
    name, experiment = wildcards.experiment, context.experiment(wildcards)
    if context.plans:
        placement.require_devices(context, name)
    files = [image(context, experiment.framework), code(kind_of(experiment))]
    files += [*context.planner.own_code(name).files, *weights(context, name)]
    if context.plans:
        judgement = context.judgement(name, int(wildcards.seed))
        why = judgement.reason if judgement.needs_job else None
        internals.redo(context.workflow, f"{context.results}/{judgement.run.folder}/run.json", why)
    for split in context.planner.splits(name).values():
        # A source's own validation split is written with the other two, and is no rule's output.
        if split != f"data/{experiment.dataset}/validation":
            files.append(f"results/{split}/manifest.json")
    return [*files, *_surveys(context, [name])]


def _surveys(context: Context, experiments: list[str]) -> list[str]:
    datasets = {context.config.experiments[name].dataset for name in experiments}
    return sorted(f"results/data/{name}/{survey.FILE}" for name in datasets if name)


def run_files(context: Context) -> list[str]:
    return [f"results/runs/{name}/seed-{seed}/run.json" for name, seed in context.planner.selected]


def config(context: Context, wildcards: Any) -> str:
    if context.plans and not _plan_is_current(context):
        internals.redo(context.workflow, "results/plan.json", "the config expects other runs")
    return _holding(context, CONFIG, resolved_config(context, wildcards))


def all_weights(context: Context, wildcards: Any) -> list[str]:
    return sorted({file for name in context.config.select for file in weights(context, name)})


def _plan_is_current(context: Context) -> bool:
    wanted = Plan(context.planner.runs), context.origin
    try:
        return (read_plan(RESULTS), read_origin(Path())) == wanted
    except InputError:
        return False


def evidence(context: Context, wildcards: Any) -> list[str]:
    """What the tables, the report and the verdict are made from."""
    if context.plans and not all(each.passed for each in context.judged):
        internals.redo(context.workflow, "results/passed.txt", "a run no longer passes")
    return ["results/plan.json", *_surveys(context, context.config.select), *run_files(context)]


def tabled(context: Context, wildcards: Any) -> list[str]:
    if context.plans:
        for faults in tables.disagreements(RESULTS, context.judged).values():
            internals.redo(context.workflow, "results/tables/accuracy.tsv", joined(faults))
    return evidence(context, wildcards)


def benchmark_data(context: Context, wildcards: Any) -> list[str]:
    names = ["mnist", "mnist-png", *context.config.bench.datasets]
    return [f"results/data/{name}/train/manifest.json" for name in names]
