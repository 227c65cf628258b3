"""One training run, as the workflow describes it. config/README.md explains the settings."""

from __future__ import annotations

import json
import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from dalisuite.common.files import file_sha256
from dalisuite.errors import InputError
from dalisuite.formats import runs
from dalisuite.formats.experiments import Experiment
from dalisuite.formats.findings import Finding
from dalisuite.formats.records import Manifest, decode_record, open_records, read_manifest
from dalisuite.in_image.jobs.reads import LocalFiles


@dataclass(frozen=True, eq=False)
class Job:
    experiment: str
    seed: int
    given: dict[str, Any]
    """The keys that name the run, as they are stored. `settings` has them as a record."""
    backend: str
    folder: Path
    splits: dict[str, Path]
    hashes: dict[str, str]
    named_files: dict[str, str]
    """Where the file is that `model`, `augment`, `script` or `notebook` names."""
    own_files: dict[str, str]
    """The SHA-256 of each of those files."""
    threads: int = 2
    checkpoint_every: int = 500
    weights: str | None = None
    """The folder of the pretrained weights."""
    variables: dict[str, str] = field(default_factory=dict)
    """Those that reach it from outside the config."""
    made: dict[str, Any] = field(default_factory=dict)
    """The machine that it runs on, and the working folder's commit."""
    process: int = 0
    coordinator: str | None = None
    """With several processes, the HOST:PORT of process 0."""
    refusal: str | None = None
    """Why it must fail, if there is work to do."""
    time_limit: float | None = None
    accept: Sequence[str] = ()
    findings: list[Finding] = field(default_factory=list)
    """What its checks have found so far. A resumed job makes them all again."""
    on_terminal: bool = field(default_factory=lambda: os.isatty(1))
    """Its own output is a pipe by the time that it works."""

    @classmethod
    def parse(cls, *texts: str) -> Job:
        """The planner, the rule and the launcher each give some of the fields."""
        fields = {key: value for text in texts for key, value in json.loads(text).items()}
        fields["folder"] = Path(fields["folder"]).absolute()
        fields["splits"] = {split: Path(path) for split, path in fields["splits"].items()}
        job = cls(**fields)
        if job.pretrained:  # they may have been fetched after the job was planned
            job.hashes["pretrained"] = job.pretrained["digest"]
        return job

    def require_unchanged(self) -> None:
        """A job may wait for hours in a queue, and is named for the files as they were before."""
        for file, planned in self.own_files.items():
            if file_sha256(Path(file)) != planned:
                raise InputError(f"{file} has changed since this job was planned; run again")

    @property
    def name(self) -> str:
        return f"{self.experiment} seed {self.seed}"

    @cached_property
    def settings(self) -> Experiment:
        return Experiment(**self.given)

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest(self.splits["train"])

    @cached_property
    def identity(self) -> runs.Identity:
        manifests = {split: read_manifest(folder) for split, folder in self.splits.items()}
        return runs.identity(self.hashes, manifests, self.seed, self.backend)

    @cached_property
    def local_files(self) -> LocalFiles:
        folders = [str(Path(file).absolute().parent) for file in self.own_files]
        return LocalFiles(self.folder, Path.cwd(), folders)

    def filled(self, word: str) -> str:
        """With its placeholders filled in. Any other braces stay."""
        values = {split: folder.absolute() for split, folder in self.splits.items()}
        known = {**values, "logdir": self.folder / "logs", "seed": self.seed}
        return re.sub(r"\{(\w+)\}", lambda match: str(known.get(match[1], match[0])), word)

    @cached_property
    def pretrained(self) -> dict[str, Any] | None:
        return json.loads(Path(self.weights, "weights.json").read_bytes()) if self.weights else None

    @property
    def credit(self) -> dict[str, Any]:
        """What `run.json` and `model.json` say of pretrained weights."""
        keys = ("name", "revision", "sha256", "licence")
        return {"pretrained": {k: self.pretrained[k] for k in keys}} if self.pretrained else {}

    @property
    def frozen_features(self) -> int | None:
        """How many features a batch brings for each image, if only a head is trained."""
        is_frozen = self.settings.finetune == "head"
        return self.pretrained["backbone"]["features"] if self.pretrained and is_frozen else None

    @property
    def preprocess(self) -> dict[str, Any]:
        """Large images, and images of mixed sizes, take the photo pipeline unasked."""
        given, weights = self.settings.preprocess, self.pretrained
        if not weights:
            return {**({"crop": 224} if self.manifest.holds_photos else {}), **given}
        crop = given.get("crop", weights["crop"])
        sizes = {"crop": crop, "resize": round(crop * weights["resize"] / weights["crop"])}
        # The backbone itself normalises grey images, as it makes three channels of one.
        statistics = ("mean", "std") if self.manifest.channels == 3 else ()
        return {**sizes, **{key: tuple(weights["backbone"][key]) for key in statistics}, **given}

    @property
    def image_shape(self) -> tuple[int, ...]:
        """Height, width and channels of what the model takes."""
        crop = self.preprocess.get("crop")
        return (*(crop or side or 0 for side in self.manifest.shape[:2]), self.manifest.channels)

    @property
    def num_classes(self) -> int:
        return len(self.manifest.classes)

    @cached_property
    def class_weights(self) -> tuple[float, ...]:
        """With these, each class counts equally in the loss, and the mean weight is 1."""
        if not self.settings.class_weights:
            return ()
        with open_records(self.splits["train"]) as records:
            counts = Counter(decode_record(record)[1] for _, record in records.cursor())
        even = self.manifest.samples / len(counts)
        return tuple(even / max(counts[label], 1) for label in range(self.num_classes))

    @property
    def evaluation_splits(self) -> list[str]:
        return [split for split in self.splits if split != "train"]

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.manifest.samples / self.settings.batch_size)

    @property
    def steps(self) -> int:
        return self.settings.steps or (self.settings.epochs or 0) * self.steps_per_epoch

    @property
    def log_interval(self) -> int:
        return max(1, min(50, self.steps // 10))

    @property
    def eval_interval(self) -> int:
        return self.settings.eval_every * self.steps_per_epoch

    @property
    def checkpoint_interval(self) -> int:
        """If it can be, a multiple of `log_interval`: a resumed run then logs the same means."""
        whole = self.checkpoint_every // self.log_interval * self.log_interval
        return whole or self.checkpoint_every

    def is_due(self, step: int, interval: int) -> bool:
        return step % interval == 0 or step == self.steps

    def epoch_of(self, step: int) -> int:
        """Steps count from 1, epochs from 0."""
        return (step - 1) // self.steps_per_epoch

    def learning_rate_knots(self) -> tuple[list[float], list[float]]:
        """Steps, and the share of the learning rate at each, with straight lines between."""
        shares = [0.05, 1.0, 0.0] if self.settings.schedule == "one-cycle" else [1.0, 1.0, 1.0]
        return [0, 0.1 * self.steps, self.steps], shares
