"""The scores of each evaluation, and with `keep: best` the weights of the best one."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from dalisuite.common.files import replacing
from dalisuite.common.metrics import Tally
from dalisuite.in_image.jobs import notes
from dalisuite.in_image.jobs.job import Job
from dalisuite.loading.sharding import to_host

_PREDICTIONS = ("ids", "labels", "predicted", "label_probability")


class Scores:
    def __init__(self, job: Job) -> None:
        self._job, self._leads = job, jax.process_index() == 0
        self._scores: dict[str, list[dict[str, float]]] = defaultdict(list)
        self._batches: dict[str, list[Any]] = defaultdict(list)
        self._predictions: dict[str, np.ndarray] = {}
        self._needed: list[int] = []
        """The best steps as of the last two checkpoints, from either of which a job may resume."""

    def consumed(self, split: str, out: Any) -> None:
        self._batches[split].append(out)

    def evaluated(self, step: int, weights: Callable[[], Any]) -> None:
        """Call this after each split's pass. It acts once all of them have had theirs."""
        if len(self._batches) < len(self._job.evaluation_splits):
            return
        for split, batches in self._batches.items():
            mask = np.array([to_host(out["mask"]) for out in batches], bool)
            rows = {
                key: np.array([to_host(out[key]) for out in batches])[mask] for key in _PREDICTIONS
            }
            scores = Tally.of(rows["labels"], rows["predicted"], self._job.num_classes).scores
            loss = -np.log(np.nan_to_num(rows["label_probability"]).clip(1e-30)).mean()
            self._scores[split].append({"step": step, **scores, "loss": round(float(loss), 6)})
            if split == "test":
                self._predictions = rows
        self._batches.clear()
        if self._best == step and self._leads:
            leaves = map(np.asarray, jax.tree.leaves(weights()))
            with replacing(self._file(step)) as scratch:
                np.savez(scratch, *leaves, **self._predictions)  # type: ignore[arg-type]
            needed = map(self._file, [step, *self._needed])
            for file in set(self._file(step).parent.glob("best-*")).difference(needed):
                file.unlink()

    @property
    def _best(self) -> int | None:
        """Of equal scores, the lower loss wins."""
        if not (self._job.settings.keep and self._scores.get("validation")):
            return None
        metric = self._job.settings.metric or "accuracy"
        return int(max(self._scores["validation"], key=lambda s: (s[metric], -s["loss"]))["step"])

    def _file(self, step: int) -> Path:
        return self._job.folder / notes.FOLDER / f"best-{step}.npz"

    def get_state(self) -> dict[str, Any]:
        self._needed = [*self._needed[-1:], self._best or 0]
        return {split: list(scores) for split, scores in self._scores.items()}

    def set_state(self, state: dict[str, Any]) -> None:
        self._scores.update(state)
        self._needed = [self._best or 0]

    def kept(self, last: Any) -> Any:
        """The weights that become the run's model. `last` are those of the last step."""
        if not (self._best and self._leads):
            return last
        leaves, tree = jax.tree.flatten(last)
        with np.load(self._file(self._best)) as stored:
            self._predictions = {key: stored[key] for key in _PREDICTIONS}
            # NumPy stores bfloat16 as plain bytes.
            best = [stored[f"arr_{n}"].view(leaf.dtype) for n, leaf in enumerate(leaves)]
        return jax.tree.unflatten(tree, best)

    def finish(self) -> dict[str, Any]:
        if self._leads and self._predictions:
            with replacing(self._job.folder / "predictions.npz") as scratch:
                np.savez(scratch, **self._predictions)  # type: ignore[arg-type]
        return {"scores": self._scores, **({"kept_step": self._best} if self._best else {})}
