"""The runs that a config expects, each with the hashes that it must have been made from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from dalisuite.common.files import value_sha256
from dalisuite.config.own_files import OwnCode, own_code
from dalisuite.config.place import Place, commit, here, planned, this_machine
from dalisuite.config.resolving import Config
from dalisuite.datasets.fingerprint import declares_validation, fingerprint
from dalisuite.environments.code import code_digest, kind_of
from dalisuite.environments.images import Image, choose_image, misfit
from dalisuite.environments.pins import require_locked
from dalisuite.environments.requirements import naming
from dalisuite.environments.weights.sources import Source, source_of
from dalisuite.errors import InputError
from dalisuite.formats.plans import Run
from dalisuite.paths import PROJECT

FRAMEWORKS = ("flax", "paxml")


@dataclass(frozen=True, eq=False)
class Planner:
    """What a resolved config asks for on a machine with `gpus`. It reads files and writes none."""

    config: Config
    gpus: int
    capabilities: Sequence[str] = ()
    """The compute capabilities of those GPUs."""
    place: Place = field(default_factory=here)

    @cached_property
    def images(self) -> dict[str, Image]:
        require_locked(PROJECT / "envs")
        chosen, flavour = self.config.images, self.config.images.flavour
        if flavour == "auto":
            flavour = "cuda" if self._may_use_gpu else "cpu"
        return {
            name: choose_image(name, flavour, getattr(chosen, name), getattr(chosen.packages, name))
            for name in FRAMEWORKS
        }

    @property
    def _may_use_gpu(self) -> bool:
        return self.config.device == "gpu" or (self.config.device == "auto" and self.gpus > 0)

    @property
    def wants_gpu(self) -> bool:
        return self._may_use_gpu and any(image.flavour != "cpu" for image in self.images.values())

    def image(self, name: str) -> Image:
        return self.images[self.config.experiments[name].framework]

    def obstacle(self, name: str) -> str | None:
        """What keeps an experiment off this machine's GPUs, and the remedy."""
        devices = self.config.experiments[name].devices
        if self.image(name).flavour == "cpu":
            return "its image has no CUDA; set `images.flavour` to auto"
        if self.gpus == 0:
            return "nvidia-smi shows no GPU; `dalisuite doctor` says more"
        if self.gpus < devices:
            return (
                f"it has `devices: {devices}` and this machine has {self.gpus} GPU(s); "
                "to run it on GPUs, lower its `devices` or add GPUs"
            )
        return misfit(self.image(name), self.capabilities)

    def backend(self, name: str) -> str:
        if self.config.device != "auto":
            return self.config.device
        return "cpu" if self.obstacle(name) else "gpu"

    @cache
    def source(self, dataset: str) -> str:
        return fingerprint(self.config.datasets[dataset])

    @cache
    def declares_validation(self, dataset: str) -> bool:
        return declares_validation(self.config.datasets[dataset])

    @cache
    def own_code(self, name: str) -> OwnCode:
        return own_code(name, self.config.experiments[name])

    def weights(self, name: str) -> Source | None:
        pretrained = self.config.experiments[name].pretrained
        with naming(f"config.experiments.{name}.pretrained"):
            return self._source_of(pretrained) if pretrained else None

    @cache
    def _source_of(self, pretrained: str) -> Source:
        return source_of(pretrained)

    def splits(self, name: str) -> dict[str, str]:
        experiment = self.config.experiments[name]
        words = [*(experiment.command or ()), *(experiment.env or {}).values()]
        named = re.findall(r"\{(train|validation|test)\}", " ".join(words))
        if not experiment.dataset:
            if named:
                raise InputError(f"config.experiments.{name}: {{{named[0]}}} needs a `dataset`")
            return {}
        data = f"data/{experiment.dataset}"
        splits = {"train": f"{data}/train", "test": f"{data}/test"}
        is_asked_for = "validation" in named
        fold = experiment.fold
        share = f"{fold.number}of{experiment.folds}" if fold else experiment.validation
        if experiment.is_program and not (is_asked_for or share):
            return splits
        if not fold and self.declares_validation(experiment.dataset):
            return splits | {"validation": f"{data}/validation"}
        if share:
            return splits | {s: f"{data}/hold-out-{share}/{s}" for s in ("train", "validation")}
        if is_asked_for:
            need = "{validation} has no split"
        elif experiment.sweep:
            name, need = experiment.sweep.of, "a sweep ranks on validation data"
        elif experiment.keep:
            need = "`keep: best` chooses on validation data"
        else:
            return splits
        raise InputError(f"config.experiments.{name}: {need}; add `validation: 0.1`")

    def variables(self, name: str) -> dict[str, str]:
        """Those that reach its job from outside the config."""
        experiment = self.config.experiments[name]
        unused = list(experiment.env or ())
        if not experiment.is_program:
            unused.append("DALISUITE_STAND_IN")
        return {key: value for key, value in self.place.variables.items() if key not in unused}

    def hashes(self, name: str) -> dict[str, str]:
        """With its seed and its data's manifests, these name a run: see `runs.identity`."""
        experiment = self.config.experiments[name]
        hashes = {
            "settings": value_sha256(experiment.settings),
            "code": code_digest(kind_of(experiment)),
            "image": self.image(name).digest,
            **self.own_code(name).hashes,
        }
        if passed := self.variables(name):
            hashes["variables"] = value_sha256(passed)
        if weights := self.weights(name):
            hashes["pretrained"] = weights.digest
        return hashes

    def run(self, name: str, seed: int) -> Run:
        keys = self.config.experiments[name]
        return Run(
            experiment=name,
            seed=seed,
            backend=self.backend(name),
            keys=keys,
            splits=self.splits(name),
            hashes=self.hashes(name),
            source=self.source(keys.dataset) if keys.dataset else "",
            machine=self.place.machine,
        )

    def job(self, name: str, seed: int, results: str = "results") -> dict[str, Any]:
        """The fields of `jobs.job.Job`. No source file is hashed for them."""
        return {
            "experiment": name,
            "seed": seed,
            "given": self.config.experiments[name].settings,
            "backend": self.backend(name),
            "folder": f"{results}/runs/{name}/seed-{seed}",
            "splits": {split: f"{results}/{path}" for split, path in self.splits(name).items()},
            "hashes": self.hashes(name),
            "named_files": self.own_code(name).named,
            "own_files": self.own_code(name).files,
            "variables": self.variables(name),
            "made": {"from": this_machine(), "commit": commit()},
            "time_limit": self.config.experiments[name].time_limit,
            "accept": self.config.experiments[name].accept,
            "weights": weights.folder if (weights := self.weights(name)) else None,
        }

    @property
    def selected(self) -> list[tuple[str, int]]:
        experiments = self.config.experiments
        return [(n, seed) for n in self.config.select for seed in experiments[n].seeds]

    @property
    def runs(self) -> list[Run]:
        """As of now: the hash of pretrained weights is known only once they are fetched."""
        return [self.run(name, seed) for name, seed in self.selected]


def planner_here(config: Config) -> Planner:
    """For the GPUs of this machine."""
    return Planner(config, *planned())
