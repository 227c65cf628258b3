"""What a job trains of a pretrained model, as pure functions that each framework wraps."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from dalisuite.formats.backbones import BACKBONES
from dalisuite.formats.saved_model import WEIGHTS
from dalisuite.in_image.jobs.job import Job
from dalisuite.in_image.training.network import Variables
from dalisuite.in_image.training.pretrained.backbone import Backbone, Training, head, read_published

Arrays = Mapping[str, Any]
_read_once = functools.cache(read_published)


class Finetuning:
    def __init__(self, job: Job) -> None:
        assert job.pretrained and job.weights
        self.backbone = Backbone(**job.pretrained["backbone"])
        self._file, self._classes = Path(job.weights, WEIGHTS), job.manifest.classes
        self.published = _read_once(self.backbone.kind, self._file)
        self._known_classes = job.pretrained.get("classes", ())
        """Those of the head in the file, if that is a run's model."""
        self._trains_all = job.settings.finetune == "all"
        """Otherwise the model is the head alone, and its batches bring the features."""
        self._pace = BACKBONES[self.backbone.kind].pace
        """The optimiser gets the backbone's weights divided by this, so one serves for all."""

    def initial(self) -> Variables:
        params, stats = self._first_head(), {}
        for name, tensor in self.published.items() if self._trains_all else ():
            if _is_statistic(name):
                stats[_key(name)] = tensor
            else:
                params[_key(name)] = tensor / self._pace
        return {"params": params, "stats": stats}

    def _first_head(self) -> dict[str, np.ndarray]:
        if sorted(self._known_classes) != sorted(self._classes):
            kernel = np.zeros((self.backbone.features, len(self._classes)), np.float32)
            return {"head_kernel": kernel, "head_bias": kernel[0].copy()}
        from safetensors import safe_open

        order = list(map(self._known_classes.index, self._classes))
        with safe_open(self._file, "numpy") as stored:
            return {
                f"head_{n}": stored.get_tensor(f"head/{n}")[..., order] for n in ("kernel", "bias")
            }

    def apply(
        self, params: Arrays, stats: Arrays, inputs: jax.Array, training: Training | None
    ) -> tuple[jax.Array, Arrays]:
        """The logits, and the new batch statistics."""
        if self._trains_all:
            inputs = self.backbone(self._backbone_weights(params, stats), inputs, training)
        new = {_key(name): value for name, value in training.statistics.items()} if training else {}
        return head(params["head_kernel"], params["head_bias"], inputs), {**stats, **new}

    def whole(self, params: Arrays, stats: Arrays) -> dict[str, Any]:
        """The weights of the finished model."""
        backbone = self._backbone_weights(params, stats) if self._trains_all else self.published
        trained = {"kernel": params["head_kernel"], "bias": params["head_bias"]}
        return {"backbone": backbone, "head": trained}

    def _backbone_weights(self, params: Arrays, stats: Arrays) -> Arrays:
        return {
            name: stats[_key(name)] if _is_statistic(name) else params[_key(name)] * self._pace
            for name in self.published
        }


def _is_statistic(name: str) -> bool:
    return ".running_" in name


def _key(name: str) -> str:
    return name.replace(".", "_")  # Praxis takes only identifiers
