"""All that knows an older version of a stored format. Each function gives today's form of it.

`format_version` stays as it was stored. docs/formats.md says what each version holds.
"""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dalisuite.common.files import value_sha256
from dalisuite.errors import InputError
from dalisuite.formats import versioned

if TYPE_CHECKING:
    from dalisuite.formats.saved_model import Recipe

Stored = dict[str, Any]
Rows = list[dict[str, str]]

_FIRST_ADDED = {
    "accuracy": {2: "validation_accuracy", 3: "balanced_accuracy"},
    "summary": {2: "validation_accuracy", 3: "validation_sd"},
    "sweep": {2: "sweep", 3: "metric"},
    "performance": {4: "train_s"},
    "findings": {4: "experiment"},
}
"""By table and version, the first of the columns that it added at the end."""
_ANY_VERSION = 1 << 30
_JUDGED = ("status", "passed", "unchecked")
_SENTENCES = ("reason", "warnings", "message")
"""Any release may word a finding anew. `findings.tsv` has its kind and level."""


def plan(stored: Stored) -> Stored:
    """Up to version 3, a run's keys lay partly in `settings` and partly beside them."""
    if stored["format_version"] >= 4:
        return stored
    runs = []
    for run in stored["runs"]:
        beside = {key: value for key, value in run.items() if value is not None}
        runs.append(run | {"keys": {"accuracy_tag": None, **beside, **run["settings"]}})
    return stored | {"runs": runs}


def run(stored: Stored) -> Stored:
    """Up to version 2, warnings were sentences, and a few packages were listed twice."""
    if stored["format_version"] >= 3:
        return stored
    findings = [_sentence(each["kind"], each["text"]) for each in stored.get("warnings", [])]
    imported = {_package(name): version for name, version in stored["versions"].items()}
    return {
        "findings": findings,
        "packages": imported,
        "is_surveyed": stored["format_version"] > 1,
        **stored,
        "watched": _watched(stored.get("watched", {})),
    }


def _watched(stored: Stored) -> Stored:
    """Up to version 2, a program's passes were counted, and judged only when they were shown."""
    passes, found = stored.get("passes", []), {}
    for each in passes:
        split, missing = each["split"], max(0, each["expected"] - each["seen"])
        each["training"] = split == "train" or (each["shuffles"] and split != "test")
        kind = "shards" if each["shared"] else "epoch" if each["training"] else "padding"
        has_copies = each["repeated"] and not (each["training"] and each["pads"])
        if each["shared"] or (each["is_whole"] and (missing or has_copies)):
            text = f"a pass over {split} missed {missing:,} and repeated {each['repeated']:,}"
            found[kind, split] = _sentence(kind, text)
    unseen = {"kind": "audit", "level": "unchecked", "case": "unchecked"}
    return {
        "passes": passes,
        "findings": [*found.values(), *[unseen] * stored.get("is_partial", 0)],
    }


def manifest(stored: Stored) -> Stored:
    """Version 1 kept packing's warnings as sentences."""
    if stored["format_version"] > 1:
        return stored
    return stored | {
        "findings": [_sentence("packing", text) for text in stored.get("warnings", [])]
    }


def _sentence(kind: str, text: str) -> Stored:
    return {"kind": kind, "level": "warning", "facts": {"text": text}}


def _package(module: str) -> str:
    return "nvidia-dali-cuda120" if module == "nvidia.dali" else module


def columns(table: str, newest: list[str], version: int) -> list[str]:
    """Those that a table had. There are none if the table is of a later version."""
    added = _FIRST_ADDED.get(table, {})
    ends = [newest.index(first) for since, first in added.items() if since > version]
    return newest[: min(ends, default=None)]


def comparable_columns(table: str, newest: list[str], version: int) -> list[str]:
    """Those that the logs still give as they did when the table was written."""
    changed = [*_SENTENCES, *_JUDGED] if version < 4 else [*_SENTENCES]
    if version == 1:  # it was the last point alone
        changed.append("train_accuracy")
    return [name for name in columns(table, newest, version) if name not in changed]


def rows(table: str, stored: Rows, version: int) -> Rows:
    """Up to version 3, the provenance had `versions.*`, and version 1 had no `packages.*`."""
    if table != "provenance" or version >= 4:
        return stored
    listed = {row["experiment"] for row in stored if row["key"].startswith("packages.")}
    kept = []
    for row in stored:
        section, _, name = row["key"].partition(".")
        if section != "versions":
            kept.append(row)
        elif row["experiment"] not in listed:
            kept.append(row | {"key": f"packages.{_package(name)}"})
    return kept


def checkpoint_for_model(run: Path) -> "tuple[Path, Recipe] | None":
    """A run of format 1 has no `model/`. One can be made from its last checkpoint and a recipe."""
    from dalisuite.formats.records import as_manifest  # both import this module
    from dalisuite.formats.saved_model import Recipe

    record = versioned.read_if_whole(run / "run.json", _ANY_VERSION, dict)
    if not record or record["format_version"] > 1 or "script" in record["settings"]:
        return None
    settings, manifest = (
        record["settings"],
        as_manifest(_training_manifest(run, record["hashes"]["data"])),
    )
    steps_per_epoch = math.ceil(manifest.samples / settings["batch_size"])
    steps = settings["steps"] or settings["epochs"] * steps_per_epoch
    checkpoint = run / "checkpoints" / f"checkpoint_{steps}"
    if not checkpoint.is_dir():
        raise InputError(
            f"{run} has neither a model/ nor the checkpoint of step {steps}; run again"
        )
    preprocess = ({"crop": 224} if manifest.holds_photos else {}) | settings["preprocess"]
    origin = {"experiment": record["experiment"], "seed": record["seed"], "steps": steps}
    trained = settings["framework"], settings["model"]
    return checkpoint, Recipe(*trained, manifest, preprocess, "caffe2", origin)


def _training_manifest(run: Path, hashes: dict[str, str]) -> Stored:
    data = run.resolve().parent.parent.parent / "data"
    for file in sorted([*data.glob("*/*/manifest.json"), *data.glob("*/*/train/manifest.json")]):
        manifest = versioned.read_if_whole(file, _ANY_VERSION, dict)
        if manifest and manifest.get("sha256") == hashes["train"]:
            return manifest
    raise InputError(
        f"{run} has no model/, so its class names must come from the manifest of its training "
        f"data, which is not under {data}; put the run back into its results folder"
    )


def night(stored: Stored) -> Stored:
    """Version 1 had a result for each kind of machine, and gave its faults as sentences."""
    if stored["format_version"] >= 2:
        return stored
    results: dict[str, Stored] = {}
    for result in stored["results"]:
        machine = result["machine"]
        facts = {key if key == "backend" else f"machine.{key}": machine[key] for key in machine}
        facts |= {key: _unless_private(key, value) for key, value in result["facts"].items()}
        merged = results.setdefault(result["experiment"], result | {"facts": facts, "scores": []})
        kind = machine and f"{machine.get('cores')} cores of {machine.get('processor')}"
        if machine.get("backend") == "gpu":
            kind = f"{machine.get('accelerator')} and {kind}"
        for score in result["scores"]:
            faults = _faults(score["reason"])
            merged["scores"].append(score | {"machine": kind or "", "findings": faults})
    problem = _faults(stored["problem"] and f"failed: {stored['problem']}")
    return stored | {"results": list(results.values()), "findings": problem}


def _unless_private(key: str, value: str) -> str:
    """Version 1 held the value of every variable, and some may be passwords."""
    is_private = re.match("variables.(?!XLA_|JAX_|DALI_|NCCL_|CUDA_|OMP_)", key)
    return f"hidden released:{value_sha256(value)[:12]}" if is_private else value


def _faults(reason: str) -> list[Stored]:
    kind, _, text = reason.partition(": ")
    return [_sentence(kind, text) | {"level": "fault"}] if reason else []
