"""What one run left in the results folder."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from dalisuite.checks.event_logs import Logs, Point, read_logs
from dalisuite.checks.printed import read_printed
from dalisuite.checks.survey import Survey, manifest_alone, read_survey
from dalisuite.formats import runs
from dalisuite.formats.plans import Run
from dalisuite.formats.records import Manifest, Twins

SPLITS = ("train", "validation", "test")
_ENOUGH_SAMPLES = 1000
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
class Evidence:
    run: Run
    results: Path
    record: runs.Record | None
    manifests: dict[str, Manifest]
    """Of the splits that are packed."""
    logs: Logs
    survey: Survey | None

    @property
    def folder(self) -> Path:
        return self.results / self.run.folder

    def curve(self, split: str, metric: str) -> dict[int, Point]:
        paxml_folder = "summaries/train" if split == "train" else f"summaries/eval_test_{split}"
        tags = [f"{split}/{metric}", f"{paxml_folder}/{_PAXML_TAGS[metric]}"]
        if not self.run.keys.is_program:
            is_paxml = self.run.keys.framework == "paxml"
            folder, tag = (paxml_folder, _PAXML_TAGS[metric]) if is_paxml else (".", tags[0])
            return self.logs.runs.get(folder, {}).get(tag, {})
        if split == "test" and metric in self._printed:
            return self._printed[metric]
        if (split, metric) == ("test", "accuracy"):
            tags = [self.run.keys.accuracy_tag] if self.run.keys.accuracy_tag else []
        elif own := self.run.keys.tags.get(tags[0]):
            tags = [own]
        found = [curve for tag in tags for curve in self.curves_named(tag).values()]
        return found[0] if len(found) == 1 else {}

    @cached_property
    def _printed(self) -> dict[str, dict[int, Point]]:
        pattern = self.run.keys.accuracy_pattern
        return read_printed(self.folder / runs.OUTPUT, pattern) if pattern else {}

    @cached_property
    def _named(self) -> dict[str, dict[int, Point]]:
        """Each ends with the value that was written last, also if its steps began again."""
        named = {}
        for folder, series in self.logs.runs.items():
            for name, curve in series.items():
                last, point = self.logs.last_written[folder, name]
                earlier = {step: curve[step] for step in curve if step < last}
                named[f"{folder}/{name}".removeprefix("logs/")] = earlier | {last: point}
        return named

    def curves_named(self, tag: str = "") -> dict[str, dict[int, Point]]:
        """A program's curves by `folder/tag`: those that end in `tag`, or all."""
        named = self._named
        if tag in named:
            return {tag: named[tag]}
        return {name: curve for name, curve in named.items() if not tag or name.endswith(f"/{tag}")}

    @property
    def kept_step(self) -> int | None:
        """With `keep: best`, the step whose weights became the model."""
        return self.record.kept_step if self.record else None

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
        if not self.record:
            return None
        if metric == "accuracy":
            return self.last(split, metric)
        scores = {each["step"]: each for each in self.record.scores.get(split, [])}
        return scores[self.kept_step or max(scores)][metric] if scores else None

    @property
    def test_accuracy(self) -> float | None:
        """None unless the run has finished with a share from 0 to 1."""
        score = self.score("test", "accuracy")
        return score if score is not None and 0 <= score <= 1 else None

    def groups(self, split: str) -> int | None:
        return self.manifests[split].origin.get("groups") if split in self.manifests else None

    def independent(self, split: str) -> int:
        """What an interval may count: the images of a group say little more than one of them."""
        return self.groups(split) or self.samples(split)

    def twins(self, split: str) -> Twins | None:
        if split not in self.manifests:
            return None
        if "hold_out" in (origin := self.manifests[split].origin):
            return origin.get("twins")
        return (self.survey.twins or {}).get(split) if self.survey else None

    @property
    def last_step(self) -> int | None:
        split, metric = ("test", "accuracy") if self.run.keys.is_program else ("train", "loss")
        return max(self.curve(split, metric), default=None)

    @property
    def train_accuracy(self) -> float | None:
        """Over the last logged windows that hold enough samples: the very last may hold one."""
        curve = self._until_kept("train", "accuracy")
        if not (curve and self.samples("train")) or self.run.keys.is_program:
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
        return epochs * self.samples("train") + steps * self.run.keys.batch_size

    def samples(self, split: str) -> int:
        return self.manifests[split].samples if split in self.manifests else 0

    @property
    def steps_per_epoch(self) -> int:
        return max(1, math.ceil(self.samples("train") / self.run.keys.batch_size))

    @property
    def planned_steps(self) -> int:
        keys = self.run.keys
        return keys.steps or (keys.epochs or 0) * self.steps_per_epoch

    def audit_rows(self) -> list[AuditRow]:
        return []


@dataclass(frozen=True)
class Finished(Evidence):
    """Of a run that has a `run.json`."""

    record: runs.Record

    @property
    def time_to_floor(self) -> float | None:
        """A resumed run has none, and neither has a printed accuracy."""
        if self.record.resumed_from or self.run.keys.accuracy_pattern:
            return None
        for point in self.curve("test", "accuracy").values():
            if round(point.value, 6) >= self.run.keys.min_accuracy:
                return point.wall_time - self.record.timing.started_at
        return None

    @property
    def train_s(self) -> float | None:
        """A program that nothing timed took from its first logged value to its last."""
        if self.record.timing.train_s:
            return self.record.timing.train_s
        curves = self.curves_named().values() if self.run.keys.is_program else ()
        times = [point.wall_time for curve in curves for point in curve.values()]
        return max(times, default=0) - min(times, default=0) or None

    def _watched_rows(self) -> list[AuditRow]:
        """One for each whole pass of a program."""
        rows, epochs = [], Counter[str]()
        for each in (each for each in self.record.watched.passes if each.is_whole):
            split = each.split
            rows.append(_row(split, epochs[split], each.expected, each.seen, each.repeated))
            epochs[split] += 1
        return rows

    def audit_rows(self) -> list[AuditRow]:
        """What the plan expects of each epoch, worked out here, against what the run counted."""
        if self.run.keys.is_program:
            return self._watched_rows()
        rows = []
        for split in (split for split in SPLITS if split in self.run.splits):
            expected = self._expected(split)
            audit = self.record.audit.get(split, runs.SplitAudit())
            counted = {each.epoch: (each.seen, each.repeated) for each in audit.epochs}
            for epoch in sorted(expected.keys() | counted.keys()):
                rows.append(_row(split, epoch, expected.get(epoch, 0), *counted.get(epoch, (0, 0))))
        return rows

    def _expected(self, split: str) -> dict[int, int]:
        """By epoch, how many samples. An evaluation has the number of the epoch before it."""
        epochs = math.ceil(self.planned_steps / self.steps_per_epoch)
        samples, every = self.samples(split), self.run.keys.eval_every
        if split != "train":
            return dict.fromkeys([*range(every - 1, epochs, every), epochs - 1], samples)
        consumed = self._consumed(self.planned_steps)
        return {epoch: min(samples, consumed - epoch * samples) for epoch in range(epochs)}


def _row(split: str, epoch: int, expected: int, seen: int, repeated: int) -> AuditRow:
    return AuditRow(split, epoch, expected, seen, max(0, expected - seen), repeated)


def read_evidence(results: Path, run: Run) -> Evidence:
    stored = {split: manifest_alone(results / path) for split, path in run.splits.items()}
    manifests = {split: manifest for split, manifest in stored.items() if manifest}
    folder, survey = results / run.folder, read_survey(results / "data" / run.keys.dataset)
    if record := runs.read_record(folder / runs.RECORD):
        return Finished(run, results, record, manifests, read_logs(folder), survey)
    return Evidence(run, results, None, manifests, read_logs(folder), survey)
