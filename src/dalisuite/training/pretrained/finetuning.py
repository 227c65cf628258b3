"""What a job trains of a pretrained model, as pure functions that each framework wraps."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from dalisuite.formats.backbones import BACKBONES
from dalisuite.jobs.job import Job
from dalisuite.training.pretrained.backbone import Backbone, Training, head, read_published

Arrays = Mapping[str, Any]
_read_once = functools.cache(read_published)


@dataclass(frozen=True)
class Finetuning:
    backbone: Backbone
    file: Path
    classes: list[str]
    trains_all: bool
    """Otherwise the model is the head alone, and its batches bring the features."""
    known_classes: Sequence[str] = ()
    """Those of the head in `file`, if that is a run's model."""

    @classmethod
    def of(cls, job: Job) -> Finetuning:
        assert job.pretrained and job.weights
        backbone, file = (
            Backbone(**job.pretrained["backbone"]),
            Path(job.weights, "model.safetensors"),
        )
        trains_all, known = job.settings.finetune == "all", job.pretrained.get("classes", ())
        return cls(backbone, file, job.manifest.classes, trains_all, known)

    @property
    def published(self) -> dict[str, np.ndarray]:
        return _read_once(self.backbone.kind, self.file)

    @property
    def pace(self) -> float:
        """The optimiser gets the backbone's weights divided by this, so one serves for all."""
        return BACKBONES[self.backbone.kind].pace

    def initial(self) -> tuple[Arrays, Arrays]:
        """The parameters, and the batch statistics."""
        params, stats = self._first_head(), {}
        for name, tensor in self.published.items() if self.trains_all else ():
            if _is_statistic(name):
                stats[_key(name)] = tensor
            else:
                params[_key(name)] = tensor / self.pace
        return params, stats

    def _first_head(self) -> dict[str, np.ndarray]:
        if sorted(self.known_classes) != sorted(self.classes):
            kernel = np.zeros((self.backbone.features, len(self.classes)), np.float32)
            return {"head_kernel": kernel, "head_bias": kernel[0].copy()}
        from safetensors import safe_open

        order = list(map(self.known_classes.index, self.classes))
        with safe_open(self.file, "numpy") as stored:
            return {
                f"head_{n}": stored.get_tensor(f"head/{n}")[..., order] for n in ("kernel", "bias")
            }

    def apply(
        self, params: Arrays, stats: Arrays, inputs: jax.Array, training: Training | None
    ) -> tuple[jax.Array, Arrays]:
        """The logits, and the new batch statistics."""
        if self.trains_all:
            inputs = self.backbone(self._backbone_weights(params, stats), inputs, training)
        new = {_key(name): value for name, value in training.statistics.items()} if training else {}
        return head(params["head_kernel"], params["head_bias"], inputs), {**stats, **new}

    def whole(self, params: Arrays, stats: Arrays) -> dict[str, Any]:
        """The weights of the finished model."""
        backbone = self._backbone_weights(params, stats) if self.trains_all else self.published
        trained = {"kernel": params["head_kernel"], "bias": params["head_bias"]}
        return {"backbone": backbone, "head": trained}

    def _backbone_weights(self, params: Arrays, stats: Arrays) -> Arrays:
        return {
            name: stats[_key(name)] if _is_statistic(name) else params[_key(name)] * self.pace
            for name in self.published
        }


def _is_statistic(name: str) -> bool:
    return ".running_" in name


def _key(name: str) -> str:
    return name.replace(".", "_")  # Praxis takes only identifiers
