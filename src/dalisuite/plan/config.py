"""Merge a user's config into the default one, check it, and fill in its defaults."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from dalisuite.common.text import suggestion
from dalisuite.errors import InputError
from dalisuite.formats.plans import PROGRAM_KEYS, is_program
from dalisuite.paths import PROJECT
from dalisuite.plan import built_in, finetuning, sweeps
from dalisuite.plan.config_files import Config, merged, read_config
from dalisuite.plan.keys import Program, Root, Training


def resolve(user: Mapping[str, Any]) -> Config:
    root = Root.parse(merged([read_config(PROJECT / "config" / "config.yaml"), user]), "config")
    config = root.model_dump(exclude_none=True)
    config["datasets"] = {n: d.model_dump(exclude_unset=True) for n, d in root.datasets.items()}
    members = {name: dict(_with_folds(name, keys)) for name, keys in root.experiments.items()}
    experiments = {name: each for group in members.values() for name, each in group.items()}
    selected = (member for name in root.select for member in members.get(name, [name]))
    config |= {"experiments": experiments, "select": list(dict.fromkeys(selected))}
    for name in config["select"]:
        _require(name, experiments, "config.select", "experiment")
    for name in root.bench.datasets:
        _require(name, root.datasets, "config.bench.datasets", "data set")
    for name, experiment in experiments.items():
        where = f"config.experiments.{name}.dataset"
        _require(experiment["dataset"], root.datasets, where, "data set")
        experiment["seeds"] = root.seeds or experiment["seeds"]
        if root.env:
            experiment["env"] = root.env | experiment.get("env", {})
    return config


def _with_folds(name: str, keys: Config) -> Iterator[tuple[str, Config]]:
    for member, experiment in _members(name, keys):
        if not (folds := experiment.get("folds")):
            yield member, experiment
        elif experiment["validation"]:
            raise InputError(f"config.experiments.{name}: give either `folds` or `validation`")
        for number in range(1, (folds or 0) + 1):
            yield f"{member}.fold-{number}", experiment | {"fold": {"of": member, "number": number}}


def _members(name: str, keys: Config) -> Iterator[tuple[str, Config]]:
    """The experiment, or the combinations of its sweep."""
    where, given = f"config.experiments.{name}", {k for k, v in keys.items() if v is not None}
    if is_program(given):
        yield name, _program(keys, given, where)
        return
    for key in given & Program.model_fields.keys() - Training.model_fields.keys():
        raise InputError(f"{where}: `{key}` needs a `script`, a `notebook` or a `command`")
    for member, training, sweep in sweeps.combinations(name, {key: keys[key] for key in given}):
        experiment = training.model_dump(exclude_none=True)
        _complete(experiment, training.model_fields_set, f"config.experiments.{member}")
        yield member, experiment | sweep


def _program(keys: Config, given: set[str], where: str) -> Config:
    for key in given & Training.model_fields.keys() - Program.model_fields.keys():
        raise InputError(f"{where}: a script does not read `{key}`; pass it in `args` or `env`")
    if len(kinds := sorted(given & set(PROGRAM_KEYS))) > 1:
        raise InputError(f"{where}: give either `{kinds[0]}` or `{kinds[1]}`")
    program = Program.parse({key: keys[key] for key in given}, where).model_dump(exclude_none=True)
    if program.get("script", "").endswith(".ipynb"):
        program["notebook"] = program.pop("script")
    if "script" in program:
        program.setdefault("args", [])
    elif "args" in program:
        raise InputError(f"{where}: only a script takes `args`; use `command` or `env`")
    tag = program.get("tags", {}).get("test/accuracy", program["accuracy_tag"])
    has_tag = "accuracy_pattern" not in program and keys.get("accuracy_tag", tag) is not None
    if program["min_accuracy"] and not (has_tag or "accuracy_pattern" in program):
        raise InputError(f"{where}: `min_accuracy` needs an accuracy, and `accuracy_tag` is null")
    return {"devices": 1, **program, "processes": 1, "accuracy_tag": tag if has_tag else None}


def _complete(experiment: dict[str, Any], given: Collection[str], where: str) -> None:
    experiment.setdefault("devices", experiment["processes"])
    framework = experiment["framework"]
    experiment.setdefault("parallelism", "jit" if framework == "flax" else "pmap")
    for key, default in (("keep", "last"), ("precision", "float32")):  # no part of a run's name
        if experiment.get(key) == default:
            del experiment[key]
    if "steps" in experiment:
        del experiment["epochs"]
    for kind in filter(experiment.__contains__, built_in.KINDS):
        known, opens = built_in.names(kind, framework), kind != "optimizer"
        is_own = opens and re.fullmatch(r"(.*/)?[^/.]+\.py:\w+", experiment[kind])
        if not is_own and experiment[kind] not in known:
            own = ", or name your own as FILE.py:name" if opens else ""
            raise InputError(
                f"{where}.{kind}: {framework} has no {experiment[kind]!r}; "
                f"choose from {', '.join(known)}{own}"
            )
    finetuning.complete(experiment, given, where)
    if conflict := _conflict(experiment):
        raise InputError(f"{where}: {conflict}")


def _conflict(experiment: dict[str, Any]) -> str | None:
    framework, devices, processes = (experiment[k] for k in ("framework", "devices", "processes"))
    preprocess = experiment["preprocess"]
    if experiment["batch_size"] % devices:
        return f"batch_size {experiment['batch_size']} does not divide among {devices} devices"
    if devices % processes:
        return f"{devices} devices do not divide among {processes} processes"
    if processes > 1 and (framework, experiment["parallelism"]) == ("flax", "pmap"):
        return "with Flax, several processes need `parallelism: jit`"
    if framework == "paxml" and experiment["parallelism"] != "pmap":
        return "paxml runs with `parallelism: pmap`"
    if "resize" in preprocess and preprocess["resize"] < preprocess.get("crop", math.inf):
        return "preprocess.resize needs a preprocess.crop that is no larger"
    return None


def _require(name: str, known: Mapping[str, Any], where: str, kind: str) -> None:
    if name not in known:
        raise InputError(f"{where}: there is no {kind} {name!r}; {suggestion(name, known)}")
