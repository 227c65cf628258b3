"""The runs that a config expects, each with the hashes that it must have been made from."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from dalisuite.config import Config, merge, read_config, resolve
from dalisuite.datasets.fingerprint import fingerprint
from dalisuite.errors import InputError
from dalisuite.files import value_sha256, write_json
from dalisuite.runtime.code import code_digest
from dalisuite.runtime.images import Image, choose_image

FORMAT_VERSION = 1
FRAMEWORKS = ("flax", "paxml")
_NOT_SETTINGS = ("dataset", "seeds", "min_accuracy", "validation")


@dataclass(frozen=True)
class Run:
    experiment: str
    seed: int
    dataset: str
    backend: str
    min_accuracy: float
    settings: dict[str, Any]
    splits: dict[str, str]
    """The folder of each split, from the results folder."""
    hashes: dict[str, str]
    """Of the settings, the code and the image."""
    source: str = ""
    """The fingerprint of the data set's source files."""

    @property
    def name(self) -> str:
        return f"{self.experiment}/seed-{self.seed}"

    @property
    def folder(self) -> str:
        return f"runs/{self.name}"

    def job(self, results: str = "results", folder: str | None = None) -> str:
        """What `python -m dalisuite.training --job` takes."""
        job = {key: getattr(self, key) for key in ("experiment", "seed", "settings", "backend")}
        job["folder"] = folder or f"{results}/{self.folder}"
        job["splits"] = {split: f"{results}/{path}" for split, path in self.splits.items()}
        return json.dumps({**job, "hashes": self.hashes}, sort_keys=True)


class Planner:
    def __init__(self, config: Config, gpus: int) -> None:
        self.config, self.gpus = config, gpus
        on_gpu = config["device"] == "gpu" or (config["device"] == "auto" and gpus > 0)
        flavour = config["images"]["flavour"]
        if flavour == "auto":
            flavour = "cuda" if on_gpu else "cpu"
        self.images: dict[str, Image] = {
            name: choose_image(name, flavour, config["images"].get(name)) for name in FRAMEWORKS
        }
        has_cuda = any(image.flavour != "cpu" for image in self.images.values())
        self.wants_gpu = config["device"] == "gpu" or (on_gpu and has_cuda)
        self.code = {name: code_digest(name) for name in FRAMEWORKS}
        self._sources: dict[str, str] = {}

    def source(self, dataset: str) -> str:
        if dataset not in self._sources:
            self._sources[dataset] = fingerprint(self.config["datasets"][dataset])
        return self._sources[dataset]

    def backend(self, name: str) -> str:
        experiment = self.config["experiments"][name]
        if self.config["device"] != "auto":
            return self.config["device"]
        has_cuda = self.images[experiment["framework"]].flavour != "cpu"
        return "gpu" if has_cuda and self.gpus >= experiment["devices"] else "cpu"

    def job(self, name: str, seed: int) -> Run:
        """A run without its `source`, which can take long to work out."""
        experiment = self.config["experiments"][name]
        settings = {k: v for k, v in sorted(experiment.items()) if k not in _NOT_SETTINGS}
        data = f"data/{experiment['dataset']}"
        splits = {"train": f"{data}/train", "test": f"{data}/test"}
        if share := experiment["validation"]:
            splits |= {s: f"{data}/hold-out-{share}/{s}" for s in ("train", "validation")}
        hashes = {
            "settings": value_sha256([settings, splits]),
            "code": self.code[settings["framework"]],
            "image": self.images[settings["framework"]].digest,
        }
        dataset, floor = experiment["dataset"], experiment["min_accuracy"]
        return Run(name, seed, dataset, self.backend(name), floor, settings, splits, hashes)

    def run(self, name: str, seed: int) -> Run:
        job = self.job(name, seed)
        return dataclasses.replace(job, source=self.source(job.dataset))

    @property
    def selected(self) -> list[tuple[str, int]]:
        experiments = self.config["experiments"]
        return [(n, seed) for n in self.config["select"] for seed in experiments[n]["seeds"]]

    @cached_property
    def runs(self) -> list[Run]:
        return [self.run(name, seed) for name, seed in self.selected]


def write_plan(results: Path, origin: dict[str, Any]) -> None:
    """`origin` holds the user's `config`, the `files` and `overrides` behind it, and `gpus`."""
    runs = Planner(resolve(origin["config"]), origin["gpus"]).runs
    plan = {"format_version": FORMAT_VERSION, "runs": [dataclasses.asdict(run) for run in runs]}
    write_json(results.parent / "resources" / "origin.json", origin)
    write_json(results / "plan.json", plan)


def read_plan(results: Path) -> list[Run]:
    path = results / "plan.json"
    if not path.is_file():
        raise InputError(f"{results} is not a results folder: it has no plan.json")
    try:
        plan = json.loads(path.read_text(encoding="utf-8"))
        version = plan["format_version"]
        runs = [Run(**run) for run in plan["runs"]] if version <= FORMAT_VERSION else []
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}); run the workflow again") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}; upgrade dalisuite to read it")
    if not runs:
        raise InputError(f"{path} expects no run; run the workflow again")
    return runs


def current_plan(results: Path) -> list[Run]:
    """What a working folder's config, data and code ask for now. In a copy, the stored plan."""
    stored = read_plan(results)
    folder = results.absolute().parent
    origin_file = folder / "resources" / "origin.json"
    if results.absolute().name != "results" or not origin_file.is_file():
        return stored
    origin = json.loads(origin_file.read_text(encoding="utf-8"))
    config = origin["config"]
    if origin["files"] and all(Path(file).is_file() for file in origin["files"]):
        config = {}
        for layer in [*(read_config(Path(file)) for file in origin["files"]), origin["overrides"]]:
            config = merge(config, layer)
    with contextlib.chdir(folder):  # paths in a config count from the working folder
        return Planner(resolve(config), origin["gpus"]).runs
