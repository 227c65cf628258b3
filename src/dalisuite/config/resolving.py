"""Merge a user's config into the default one, check it, and fill in its defaults."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import to_jsonable_python

from dalisuite.common.text import suggestion
from dalisuite.config import built_in, finetuning, sweeps
from dalisuite.config.files import Keys, merged, read_config
from dalisuite.config.keys import Bench, Dataset, Images, Program, Root, Training
from dalisuite.errors import InputError
from dalisuite.formats.experiments import PROGRAM_KEYS, Experiment, Fold
from dalisuite.paths import PROJECT

_EPOCHS = 5
_ONLY_PROGRAMS = Program.model_fields.keys() - Training.model_fields.keys()
_ONLY_TRAINING = {"sweep", *Training.model_fields} - Program.model_fields.keys()


@dataclass(frozen=True)
class Config:
    select: list[str]
    device: str
    images: Images
    datasets: dict[str, Dataset]
    experiments: dict[str, Experiment]
    bench: Bench

    def as_json(self) -> Keys:
        return to_jsonable_python(self, exclude_none=True)


def resolve(user: Mapping[str, Any]) -> Config:
    root = Root.parse(merged([read_config(PROJECT / "config" / "config.yaml"), user]), "config")
    members = {name: dict(_unfolded(name, keys, root)) for name, keys in root.experiments.items()}
    experiments = {name: each for group in members.values() for name, each in group.items()}
    selected = [member for name in root.select for member in members.get(name, [name])]
    for name in selected:
        _require(name, experiments, "config.select", "experiment")
    for name in root.bench.datasets:
        _require(name, root.datasets, "config.bench.datasets", "data set")
    select = list(dict.fromkeys(selected))
    return Config(select, root.device, root.images, root.datasets, experiments, root.bench)


def _unfolded(name: str, keys: Keys, root: Root) -> Iterator[tuple[str, Experiment]]:
    """The experiment, or each combination of its sweep and each of its folds."""
    for member, experiment in _members(name, keys):
        where = f"config.experiments.{member}"
        accept = experiment.accept
        if experiment.dataset:
            _require(experiment.dataset, root.datasets, f"{where}.dataset", "data set")
            accept = sorted({*accept, *root.datasets[experiment.dataset].accept})
        elif not experiment.is_program or experiment.validation or experiment.folds:
            raise InputError(f"{where}.dataset: name the data set that it reads")
        experiment = replace(
            experiment,
            accept=accept,
            seeds=root.seeds or experiment.seeds,
            env=(root.env or {}) | (experiment.env or {}) or None,
            time_limit=experiment.time_limit or root.time_limit,
        )
        if not experiment.folds:
            yield member, experiment
            continue
        if experiment.validation:
            raise InputError(f"{where}: give either `folds` or `validation`")
        for number in range(1, experiment.folds + 1):
            yield f"{member}.fold-{number}", replace(experiment, fold=Fold(member, number))


def _members(name: str, keys: Keys) -> Iterator[tuple[str, Experiment]]:
    where = f"config.experiments.{name}"
    given = {key: value for key, value in keys.items() if value is not None}
    if given.keys() & PROGRAM_KEYS:
        yield name, _program(given, where, has_no_tag=keys.get("accuracy_tag", "") is None)
        return
    for key in given.keys() & _ONLY_PROGRAMS:
        raise InputError(f"{where}: `{key}` needs a `script`, a `notebook` or a `command`")
    for member, checked in sweeps.combinations(name, given):
        yield member, _training(checked, f"config.experiments.{member}")


def _program(given: Keys, where: str, has_no_tag: bool) -> Experiment:
    for key in given.keys() & _ONLY_TRAINING:
        raise InputError(f"{where}: a script does not read `{key}`; pass it in `args` or `env`")
    if len(kinds := sorted(given.keys() & PROGRAM_KEYS)) > 1:
        raise InputError(f"{where}: give either `{kinds[0]}` or `{kinds[1]}`")
    program = Experiment(**Program.parse(given, where).given())
    if program.script and program.script.endswith(".ipynb"):
        raise InputError(f"{where}: {program.script} is a notebook; name it under `notebook`")
    if program.args is not None and not program.script:
        raise InputError(f"{where}: only a script takes `args`; use `command` or `env`")
    tag = program.tags.get("test/accuracy", program.accuracy_tag)
    program = replace(
        program,
        args=(program.args or []) if program.script else None,
        accuracy_tag=None if has_no_tag or program.accuracy_pattern else tag,
    )
    if program.min_accuracy and not program.has_accuracy:
        raise InputError(f"{where}: `min_accuracy` needs an accuracy, and `accuracy_tag` is null")
    return program


def _training(given: Keys, where: str) -> Experiment:
    framework = given.get("framework", "flax")
    for kind in given.keys() & built_in.KINDS:
        _require_known(kind, given[kind], framework, where)
    parallelism = "jit" if framework == "flax" else "pmap"
    keys = {"devices": given.get("processes", 1), "parallelism": parallelism, **given}
    if "pretrained" in keys:
        keys = finetuning.completed(keys, where)
    elif "finetune" in keys:
        raise InputError(f"{where}: `finetune` needs `pretrained`")
    keys["epochs"] = None if "steps" in keys else keys.get("epochs", _EPOCHS)
    for key, default in (("keep", "last"), ("precision", "float32")):  # no part of a run's name
        if keys.get(key) == default:
            del keys[key]
    experiment = Experiment(**keys)
    if conflict := _conflict(experiment):
        raise InputError(f"{where}: {conflict}")
    return experiment


def _require_known(kind: str, name: str, framework: str, where: str) -> None:
    known, may_be_own = built_in.names(kind, framework), kind != "optimizer"
    if name in known or (may_be_own and re.fullmatch(r"(.*/)?[^/.]+\.py:\w+", name)):
        return
    own = ", or name your own as FILE.py:name" if may_be_own else ""
    raise InputError(
        f"{where}.{kind}: {framework} has no {name!r}; choose from {', '.join(known)}{own}"
    )


def _conflict(experiment: Experiment) -> str | None:
    devices, processes, preprocess = experiment.devices, experiment.processes, experiment.preprocess
    if experiment.batch_size % devices:
        return f"batch_size {experiment.batch_size} does not divide among {devices} devices"
    if devices % processes:
        return f"{devices} devices do not divide among {processes} processes"
    if processes > 1 and experiment.framework == "flax" and experiment.parallelism == "pmap":
        return "with Flax, several processes need `parallelism: jit`"
    if experiment.framework == "paxml" and experiment.parallelism != "pmap":
        return "paxml runs with `parallelism: pmap`"
    if "resize" in preprocess and preprocess["resize"] < preprocess.get("crop", math.inf):
        return "preprocess.resize needs a preprocess.crop that is no larger"
    return None


def _require(name: str, known: Mapping[str, Any], where: str, kind: str) -> None:
    if name not in known:
        raise InputError(f"{where}: there is no {kind} {name!r}; {suggestion(name, known)}")
