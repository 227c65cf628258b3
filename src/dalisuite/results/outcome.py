"""What one run left in the results folder."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from dalisuite.datasets.twins import Twins
from dalisuite.formats import records, runs, versioned
from dalisuite.formats.plans import Run
from dalisuite.results.events import Logs, Point, read_logs
from dalisuite.results.survey import Survey, read_survey

SPLITS = ("train", "validation", "test")
_ENOUGH_SAMPLES = 1000
_COLOUR, _PER_CENT = re.compile(r"\x1b\[[\d;]*m"), re.compile(" ?%")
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
    survey: Survey | None

    @property
    def version(self) -> int:
        return (self.record or {}).get("format_version", runs.FORMAT_VERSION)

    def curve(self, split: str, metric: str) -> dict[int, Point]:
        paxml_folder = "summaries/train" if split == "train" else f"summaries/eval_test_{split}"
        tags = [f"{split}/{metric}", f"{paxml_folder}/{_PAXML_TAGS[metric]}"]
        if not self.run.is_program:
            is_paxml = self.run.settings["framework"] == "paxml"
            folder, tag = (paxml_folder, _PAXML_TAGS[metric]) if is_paxml else (".", tags[0])
            return self.logs.runs.get(folder, {}).get(tag, {})
        if (split, metric) == ("test", "accuracy"):
            if self.run.accuracy_pattern:
                return self._printed
            tags = [self.run.accuracy_tag] if self.run.accuracy_tag else []
        elif own := (self.run.tags or {}).get(tags[0]):
            tags = [own]
        found = [curve for tag in tags for curve in self.curves_named(tag).values()]
        return found[0] if len(found) == 1 else {}

    @cached_property
    def _printed(self) -> dict[int, Point]:
        """Each match of the pattern in a program's output. One that is no number is NaN."""
        file, points = self.folder / runs.OUTPUT, {}
        text = _COLOUR.sub("", file.read_text("utf-8", "replace")) if file.exists() else ""
        matches = re.finditer(self.run.accuracy_pattern or "", text, re.MULTILINE)
        for step, match in enumerate((match for match in matches if match[1] is not None), 1):
            is_per_cent = match[1].endswith("%") or _PER_CENT.match(text, match.end(1))
            try:
                value = float(match[1].rstrip("%. ")) / (100 if is_per_cent else 1)
            except ValueError:
                value = math.nan
            points[step] = Point(value, math.nan)
        return points

    def curves_named(self, tag: str = "") -> dict[str, dict[int, Point]]:
        """A program's curves by `folder/tag`: those that end in `tag`, or all.

        Each ends with the value that was written last, also if its steps began again.
        """
        named = {}
        for folder, series in self.logs.runs.items():
            for name, curve in series.items():
                last, point = self.logs.last_written[folder, name]
                earlier = {step: curve[step] for step in curve if step < last}
                named[f"{folder}/{name}".removeprefix("logs/")] = earlier | {last: point}
        if tag in named:
            return {tag: named[tag]}
        return {name: curve for name, curve in named.items() if not tag or name.endswith(f"/{tag}")}

    @property
    def kept_step(self) -> int | None:
        """With `keep: best`, the step whose weights became the model."""
        return (self.record or {}).get("kept_step")

    def last(self, split: str, metric: str) -> float | None:
        """The figure of the weights that were kept."""
        curve = self._until_kept(split, metric)
        # Logs hold float32, in which 0.96 is less than 0.96.
        return round(curve[max(curve)].value, 6) if curve else None

    def _until_kept(self, split: str, metric: str) -> dict[int, Point]:
        curve, end = self.curve(split, metric), self.kept_step or math.inf
        return {step: point for step, point in curve.items() if step <= end}

    def score(self, split: str, metric: str) -> float | None:
        """Likewise, of `accuracy`, `balanced_accuracy` or `macro_f1`."""
        if not self.record or metric == "accuracy":
            return self.last(split, metric) if self.record else None
        scores = {each["step"]: each for each in self.record.get("scores", {}).get(split, [])}
        return scores[self.kept_step or max(scores)][metric] if scores else None

    def groups(self, split: str) -> int | None:
        return (self.manifests[split] or {}).get("origin", {}).get("groups")

    def independent(self, split: str) -> int:
        """What an interval may count: the images of a group say little more than one of them."""
        return self.groups(split) or self.samples(split)

    def twins(self, split: str) -> Twins | None:
        origin = (self.manifests.get(split) or {}).get("origin", {})
        surveyed = (self.survey and self.survey.twins) or {}
        if split not in self.manifests:
            return None
        return origin.get("twins") if "hold_out" in origin else surveyed.get(split)

    @property
    def last_step(self) -> int | None:
        split, metric = ("test", "accuracy") if self.run.is_program else ("train", "loss")
        return max(self.curve(split, metric), default=None)

    @property
    def train_accuracy(self) -> float | None:
        """Over the last logged windows that hold enough samples: the very last may hold one."""
        curve = self._until_kept("train", "accuracy")
        if not (curve and self.samples("train")) or self.run.is_program or self.version == 1:
            return self.last("train", "accuracy")
        right, count, steps = 0.0, 0, sorted(curve, reverse=True)
        for step, before in zip(steps, [*steps[1:], 0], strict=True):
            samples = self._consumed(step) - self._consumed(before)
            right, count = right + curve[step].value * samples, count + samples
            if count >= min(_ENOUGH_SAMPLES, self.samples("train")):
                break
        return round(right / max(count, 1), 6)

    def _consumed(self, step: int) -> int:
        epochs, steps = divmod(step, self.steps_per_epoch)
        return epochs * self.samples("train") + steps * self.run.settings["batch_size"]

    def samples(self, split: str) -> int:
        return (self.manifests[split] or {}).get("samples", 0)

    @property
    def steps_per_epoch(self) -> int:
        return max(1, math.ceil(self.samples("train") / self.run.settings["batch_size"]))

    @property
    def planned_steps(self) -> int:
        settings = self.run.settings
        return settings.get("steps") or settings["epochs"] * self.steps_per_epoch

    @property
    def watched(self) -> list[tuple[AuditRow, dict[str, Any]]]:
        """Each pass of a program's iterators, beside all that the watcher noted of it."""
        found, epochs = [], Counter[str]()
        for each in (self.record or {}).get("watched", {}).get("passes", []):
            split, expected, seen = each["split"], each["expected"], each["seen"]
            figures = expected, seen, max(0, expected - seen), each["repeated"]
            found.append((AuditRow(split, epochs[split], *figures), each))
            epochs[split] += each["is_whole"]
        return found

    def audit_rows(self) -> list[AuditRow]:
        """What the plan expects of each epoch, worked out here, against what the run counted."""
        if self.record is None or self.run.is_program:
            return [row for row, each in self.watched if each["is_whole"]]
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
    manifests = {split: _read_manifest(results / path) for split, path in run.splits.items()}
    record, survey = (
        runs.read_record(folder / runs.RECORD),
        read_survey(results / "data" / run.dataset),
    )
    return Outcome(run, folder, record, manifests, read_logs(folder), survey)


def _read_manifest(folder: Path) -> dict[str, Any] | None:
    """Without `data.mdb`, which a copy of the results may lack."""
    return versioned.read_if_whole(
        folder / "manifest.json", records.FORMAT_VERSION, lambda m: vars(records.as_manifest(m))
    )
