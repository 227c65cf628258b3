"""The runs that a config expects, each with the hashes that it must have been made from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from dalisuite.common.files import value_sha256
from dalisuite.datasets.fingerprint import declares_validation, fingerprint
from dalisuite.errors import InputError
from dalisuite.formats.plans import Run, is_program
from dalisuite.paths import PROJECT
from dalisuite.plan import backends
from dalisuite.plan.config_files import Config
from dalisuite.plan.own_files import OwnCode, own_code
from dalisuite.plan.place import Place, commit, here
from dalisuite.runtime.code import code_digest, kind_of
from dalisuite.runtime.images import Image, choose_image
from dalisuite.runtime.pins import require_locked
from dalisuite.weights.sources import Source, source_of

FRAMEWORKS = ("flax", "paxml")
# These say which data a run takes, or how it is saved and judged. None changes its weights.
_NOT_SETTINGS = (
    *("dataset", "validation", "seeds", "sweep", "threads", "folds", "fold"),
    "min_balanced_accuracy",
    *("checkpoint_every", "min_accuracy", "accuracy_tag", "accuracy_pattern", "tags"),
)


@dataclass(frozen=True)
class Planner:
    """What a resolved config asks for on a machine with `gpus`. It reads files and writes none."""

    config: Config
    gpus: int
    capabilities: Sequence[str] = ()
    """The compute capabilities of those GPUs."""
    place: Place = field(default_factory=here)
    _sources: dict[str, str] = field(default_factory=dict, init=False)
    _declares: dict[str, bool] = field(default_factory=dict, init=False)
    _own_code: dict[str, OwnCode] = field(default_factory=dict, init=False)
    _weights: dict[str, Source] = field(default_factory=dict, init=False)

    @cached_property
    def images(self) -> dict[str, Image]:
        require_locked(PROJECT / "envs")
        chosen, flavour = self.config["images"], backends.flavour(self.config, self.gpus)
        packages = chosen.get("packages", {})
        return {n: choose_image(n, flavour, chosen.get(n), packages.get(n, ())) for n in FRAMEWORKS}

    @property
    def wants_gpu(self) -> bool:
        has_cuda = any(image.flavour != "cpu" for image in self.images.values())
        return has_cuda and backends.may_use_gpu(self.config, self.gpus)

    def obstacle(self, name: str) -> str | None:
        experiment = self.config["experiments"][name]
        image = self.images[experiment["framework"]]
        return backends.obstacle(experiment, image, self.gpus, self.capabilities)

    def backend(self, name: str) -> str:
        if self.config["device"] != "auto":
            return self.config["device"]
        return "cpu" if self.obstacle(name) else "gpu"

    def source(self, dataset: str) -> str:
        if dataset not in self._sources:
            self._sources[dataset] = fingerprint(self.config["datasets"][dataset])
        return self._sources[dataset]

    def declares_validation(self, dataset: str) -> bool:
        if dataset not in self._declares:
            self._declares[dataset] = declares_validation(self.config["datasets"][dataset])
        return self._declares[dataset]

    def own_code(self, name: str) -> OwnCode:
        if name not in self._own_code:
            self._own_code[name] = own_code(name, self.config["experiments"][name])
        return self._own_code[name]

    def weights(self, name: str) -> Source | None:
        pretrained = self.config["experiments"][name].get("pretrained")
        if pretrained and pretrained not in self._weights:
            try:
                self._weights[pretrained] = source_of(pretrained)
            except InputError as error:
                raise InputError(f"config.experiments.{name}.pretrained: {error}") from None
        return self._weights.get(pretrained)

    def settings(self, name: str) -> dict[str, Any]:
        experiment = self.config["experiments"][name]
        unused = _NOT_SETTINGS if "keep" in experiment else (*_NOT_SETTINGS, "metric")
        return {key: experiment[key] for key in sorted(experiment) if key not in unused}

    def splits(self, name: str) -> dict[str, str]:
        experiment = self.config["experiments"][name]
        data = f"data/{experiment['dataset']}"
        splits = {"train": f"{data}/train", "test": f"{data}/test"}
        words = [*experiment.get("command", ()), *experiment.get("env", {}).values()]
        is_asked_for = any("{validation}" in word for word in words)
        fold = experiment.get("fold")
        share = f"{fold['number']}of{experiment['folds']}" if fold else experiment["validation"]
        if is_program(experiment) and not (is_asked_for or share):
            return splits
        if not fold and self.declares_validation(experiment["dataset"]):
            splits["validation"] = f"{data}/validation"
        elif share:
            splits |= {s: f"{data}/hold-out-{share}/{s}" for s in ("train", "validation")}
        elif is_asked_for:
            raise InputError(
                f"config.experiments.{name}: {{validation}} has no split; add `validation: 0.1`"
            )
        elif sweep := experiment.get("sweep"):
            raise InputError(
                f"config.experiments.{sweep['of']}: a sweep ranks on validation data; "
                "add `validation: 0.1`"
            )
        elif "keep" in experiment:
            raise InputError(
                f"config.experiments.{name}: `keep: best` chooses on validation data; "
                "add `validation: 0.1`"
            )
        return splits

    def variables(self, name: str) -> dict[str, str]:
        """Those that reach its job from outside the config."""
        experiment = self.config["experiments"][name]
        unused = [
            *experiment.get("env", ()),
            "" if is_program(experiment) else "DALISUITE_STAND_IN",
        ]
        return {key: value for key, value in self.place.variables.items() if key not in unused}

    def hashes(self, name: str) -> dict[str, str]:
        """With its seed and its data's manifests, these name a run: see `runs.identity`."""
        settings, own = self.settings(name), self.own_code(name)
        return {
            "settings": value_sha256(settings),
            "code": code_digest(kind_of(settings)),
            "image": self.images[settings["framework"]].digest,
            **own.hashes,
            **({"variables": value_sha256(passed)} if (passed := self.variables(name)) else {}),
            **({"pretrained": weights.digest} if (weights := self.weights(name)) else {}),
        }

    def run(self, name: str, seed: int) -> Run:
        experiment = self.config["experiments"][name]
        return Run(
            experiment=name,
            seed=seed,
            dataset=experiment["dataset"],
            backend=self.backend(name),
            min_accuracy=experiment["min_accuracy"],
            settings=self.settings(name),
            splits=self.splits(name),
            hashes=self.hashes(name),
            source=self.source(experiment["dataset"]),
            accuracy_tag=experiment.get("accuracy_tag"),
            sweep=experiment.get("sweep"),
            accuracy_pattern=experiment.get("accuracy_pattern"),
            tags=experiment.get("tags"),
            machine=self.place.machine,
            fold=experiment.get("fold"),
            metric=experiment.get("metric", "accuracy"),
            min_balanced_accuracy=experiment.get("min_balanced_accuracy", 0),
        )

    def job(self, name: str, seed: int, results: str = "results") -> dict[str, Any]:
        """The fields of `jobs.job.Job`. No source file is hashed for them."""
        return {
            "experiment": name,
            "seed": seed,
            "given": self.settings(name),
            "backend": self.backend(name),
            "folder": f"{results}/runs/{name}/seed-{seed}",
            "splits": {split: f"{results}/{path}" for split, path in self.splits(name).items()},
            "hashes": self.hashes(name),
            "named_files": self.own_code(name).named,
            "own_files": self.own_code(name).files,
            "variables": self.variables(name),
            "made": {"from": self.place.machine, "commit": commit()},
            "weights": weights.folder if (weights := self.weights(name)) else None,
        }

    @property
    def selected(self) -> list[tuple[str, int]]:
        experiments = self.config["experiments"]
        return [(n, seed) for n in self.config["select"] for seed in experiments[n]["seeds"]]

    @property
    def runs(self) -> list[Run]:
        """As of now: the hash of pretrained weights is known only once they are fetched."""
        return [self.run(name, seed) for name, seed in self.selected]
