"""What one run left in the results folder."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from dalisuite.plan import Run
from dalisuite.results.events import Logs, Point, read_logs

SPLITS = ("train", "validation", "test")
METRICS = ("accuracy", "loss", "samples")
_PAXML_TAGS = {
    "accuracy": "Metrics/accuracy",
    "loss": "Metrics/loss",
    "samples": "Metrics/accuracy-weight",
}


class AuditRow(NamedTuple):
    split: str
    epoch: int
    expected: int
    seen: int
    missing: int
    repeated: int


@dataclass(frozen=True)
class Outcome:
    run: Run
    folder: Path
    record: dict[str, Any] | None
    """`run.json`, which only a finished run has."""
    manifests: dict[str, dict[str, Any] | None]
    logs: Logs

    def curve(self, split: str, metric: str) -> dict[int, Point]:
        folder, tag = ".", f"{split}/{metric}"
        if self.run.settings["framework"] == "paxml":
            folder = "summaries/train" if split == "train" else f"summaries/eval_test_{split}"
            tag = _PAXML_TAGS[metric]
        return self.logs.runs.get(folder, {}).get(tag, {})

    def last(self, split: str, metric: str) -> float | None:
        curve = self.curve(split, metric)
        # Logs hold float32, in which 0.96 is less than 0.96.
        return round(curve[max(curve)].value, 6) if curve else None

    @property
    def last_step(self) -> int | None:
        return max(self.curve("train", "loss"), default=None)

    def samples(self, split: str) -> int:
        return (self.manifests[split] or {}).get("samples", 0)

    @property
    def steps_per_epoch(self) -> int:
        return max(1, math.ceil(self.samples("train") / self.run.settings["batch_size"]))

    @property
    def planned_steps(self) -> int:
        settings = self.run.settings
        return settings.get("steps") or settings["epochs"] * self.steps_per_epoch

    def audit_rows(self) -> list[AuditRow]:
        """What the plan expects of each epoch, worked out here, against what the run counted."""
        if self.record is None:
            return []
        settings, rows = self.run.settings, []
        epochs = math.ceil(self.planned_steps / self.steps_per_epoch)
        for split in (split for split in SPLITS if split in self.run.splits):
            expected = {}
            for epoch in range(epochs):
                if split == "train":
                    steps_left = self.planned_steps - epoch * self.steps_per_epoch
                    expected[epoch] = min(self.samples(split), steps_left * settings["batch_size"])
                elif (epoch + 1) % settings["eval_every"] == 0 or epoch == epochs - 1:
                    expected[epoch] = self.samples(split)
            counted = {e["epoch"]: e for e in self.record["audit"].get(split, {}).get("epochs", [])}
            for epoch in sorted(expected.keys() | counted.keys()):
                wanted, entry = expected.get(epoch, 0), counted.get(epoch, {})
                seen, repeated = entry.get("seen", 0), entry.get("repeated", 0)
                rows.append(AuditRow(split, epoch, wanted, seen, max(0, wanted - seen), repeated))
        return rows


def read_outcome(results: Path, run: Run) -> Outcome:
    folder = results / run.folder
    needed = {"hashes", "seed", "backend", "devices", "audit", "event_files", "timing"}
    manifests = {
        split: _read_json(results / path / "manifest.json", {"samples", "sha256", "classes"})
        for split, path in run.splits.items()
    }
    record = _read_json(folder / "run.json", needed)
    return Outcome(run, folder, record, manifests, read_logs(folder))


def _read_json(path: Path, needed: set[str]) -> dict[str, Any] | None:
    try:
        value = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    return value if isinstance(value, dict) and needed <= value.keys() else None
