"""The rules' input functions. Each also says when its rule's output is out of date, and why.

No input may be `ancient`. Snakemake skips every job behind such an input when its rule runs, even a
forced one. A training job that starts for nothing finds its finished run, and keeps it.
"""

import dataclasses
import json
from pathlib import Path
from typing import Any

from dalisuite.errors import InputError
from dalisuite.formats.plans import FORMAT_VERSION, version_and_runs
from dalisuite.plan.origin import read_origin
from dalisuite.results import packs, survey, tables
from dalisuite.runtime import apptainer
from dalisuite.runtime.code import code_folder, kind_of
from dalisuite.weights.fetching import is_whole
from dalisuite.workflow import internals, placement
from dalisuite.workflow.context import RESULTS, Context

CONFIG = "resources/config.json"


def resolved_config(context: Context, wildcards: Any = None) -> str:
    content = {"config": context.config, "origin": dataclasses.asdict(context.origin)}
    return json.dumps(content, sort_keys=True)


def dataset_config(context: Context, wildcards: Any) -> str:
    """One data set's part of the config, so that no other change starts its packing."""
    keys = {k: v for k, v in dataset(context, wildcards.dataset).items() if k != "folder"}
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


def dataset(context: Context, name: str) -> dict[str, Any]:
    if name not in context.config["datasets"]:
        raise InputError(f"the config has no data set {name!r}")
    return context.config["datasets"][name]


def dataset_keys(context: Context, wildcards: Any) -> str:
    content = dataset_config(context, wildcards)
    declared = context.plans and context.planner.declares_validation(wildcards.dataset)
    _redo_packs(context, wildcards.dataset, "", ["train", "test", *(["validation"] * declared)])
    return _holding(context, f"resources/datasets/{wildcards.dataset}.json", content)


def download(context: Context, wildcards: Any) -> list[str]:
    spec = dataset(context, wildcards.dataset)
    return [f"resources/downloads/{spec['builtin']}"] if "builtin" in spec else []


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


def job_image(context: Context, wildcards: Any) -> str:
    if context.plans:
        placement.require_devices(context, wildcards.experiment)
    return image(context, context.experiment(wildcards)["framework"])


def job_code(context: Context, wildcards: Any) -> str:
    return code(kind_of(context.experiment(wildcards)))


def job_files(context: Context, wildcards: Any) -> list[str]:
    return list(context.planner.own_code(wildcards.experiment).files)


def job_weights(context: Context, wildcards: Any) -> list[str]:
    return weights(context, wildcards.experiment)


def job_data(context: Context, wildcards: Any) -> list[str]:
    if context.plans:
        verdict = context.verdict(wildcards.experiment, int(wildcards.seed))
        why = verdict.reason if verdict.needs_job else None
        internals.redo(context.workflow, f"{context.results}/{verdict.run.folder}/run.json", why)
    data = f"data/{context.experiment(wildcards)['dataset']}"
    # A source's own validation split is written with the other two, and is no rule's output.
    splits = [
        s
        for s in context.planner.splits(wildcards.experiment).values()
        if s != f"{data}/validation"
    ]
    return [
        *(f"results/{split}/manifest.json" for split in splits),
        f"results/{data}/{survey.FILE}",
    ]


def run_files(context: Context, wildcards: Any = None) -> list[str]:
    return [f"results/runs/{name}/seed-{seed}/run.json" for name, seed in context.planner.selected]


def config(context: Context, wildcards: Any) -> str:
    if context.plans and not _plan_is_current(context):
        internals.redo(context.workflow, "results/plan.json", "the config expects other runs")
    return _holding(context, CONFIG, resolved_config(context))


def all_weights(context: Context, wildcards: Any) -> list[str]:
    return sorted({file for name in context.config["select"] for file in weights(context, name)})


def _plan_is_current(context: Context) -> bool:
    runs = context.planner.runs
    try:
        stored = (*version_and_runs(RESULTS), read_origin(Path()))
    except InputError:
        return False
    return stored == (FORMAT_VERSION, runs, context.origin)


def surveys(context: Context, wildcards: Any) -> list[str]:
    datasets = {context.config["experiments"][name]["dataset"] for name in context.config["select"]}
    return [f"results/data/{name}/{survey.FILE}" for name in sorted(datasets)]


def tabled_runs(context: Context, wildcards: Any) -> list[str]:
    if context.plans:
        verdicts = [context.verdict(*run) for run in context.planner.selected]
        for table in tables.TABLES:
            faults = tables.disagreements(RESULTS, table, verdicts).values()
            output = f"results/tables/{table}.tsv"
            internals.redo(context.workflow, output, next(iter(faults), None))
    return run_files(context)


def judged_runs(context: Context, wildcards: Any) -> list[str]:
    if context.plans and not all(context.verdict(*run).passed for run in context.planner.selected):
        internals.redo(context.workflow, "results/passed.txt", "a run no longer passes")
    return run_files(context)


def benchmark_data(context: Context, wildcards: Any) -> list[str]:
    names = ["mnist", "mnist-png", *context.config["bench"]["datasets"]]
    return [f"results/data/{name}/train/manifest.json" for name in names]
