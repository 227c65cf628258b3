"""Where two runs of one seed began to differ."""

from dataclasses import dataclass
from typing import Any

from dalisuite.checks.evidence import Evidence
from dalisuite.formats import versioned
from dalisuite.formats.runs import BATCHES

_FORMAT_VERSION = 1


@dataclass(frozen=True, order=True)
class Divergence:
    step: int
    place: str

    def __str__(self) -> str:
        return f"the difference began in {self.place}"


def first_divergence(old: Evidence, new: Evidence) -> Divergence | None:
    if new.run.keys.is_program:
        return _in_batches(old, new) or _in_logs(old, new)
    (before, old_steps), (after, new_steps) = _digests(old), _digests(new)
    if not (old_steps and new_steps and len(old_steps) == len(new_steps)):
        return Divergence(0, "a place unknown, since a run's steps.txt is missing or cut off")
    steps = list(enumerate(zip(old_steps, new_steps, strict=True), 1))
    data, loss = (next((s for s, (a, b) in steps if a[i] != b[i]), None) for i in (0, 1))
    in_data = f"the data that DALI delivered, at step {data}"
    if before["initial_weights"] != after["initial_weights"]:
        return Divergence(0, "the initial weights" + (f", and in {in_data}" if data else ""))
    if data and data <= (loss or data):
        return Divergence(data, in_data)
    if loss or before["final_weights"] != after["final_weights"]:
        step = loss or len(steps)
        return Divergence(step, f"the arithmetic, {'at' if loss else 'by'} step {step}")
    if before["evaluation"] != after["evaluation"]:
        return Divergence(len(steps), "the data that DALI delivered for evaluation")
    if old.last("test", "accuracy") != new.last("test", "accuracy"):
        return Divergence(len(steps), "the arithmetic of evaluation")
    return None


def _digests(outcome: Evidence) -> tuple[dict[str, Any], list[tuple[str, str]]]:
    assert outcome.record
    digests = outcome.record.digests
    versioned.require_known(digests, _FORMAT_VERSION, f"the digests in {outcome.folder}")
    file = outcome.folder / digests["steps"]
    lines = file.read_text(errors="replace").splitlines() if file.exists() else []
    return digests, [(line[:8], line[9:]) for line in lines]


def _in_batches(old: Evidence, new: Evidence) -> Divergence | None:
    """What the watcher saw of a program. An iterator's batches do not depend on the arithmetic."""
    files = [outcome.folder / BATCHES for outcome in (old, new)]
    if not all(file.exists() for file in files):
        return None
    before, after = ([line.split() for line in file.read_text().splitlines()] for file in files)
    for number, batches in enumerate(zip(before, after, strict=False), 1):
        for a, b in zip(*batches, strict=False):
            if a != b:
                step = min(int(entry.partition(":")[0]) for entry in (a, b))
                place = f"the data that DALI delivered, by batch {step} of iterator {number}"
                return Divergence(step, place)
    return None


def _in_logs(old: Evidence, new: Evidence) -> Divergence | None:
    """Nothing sees a program's weights. Its curves other than these may hold timings."""
    before, after = (
        {n: curve for n, curve in each.curves_named().items() if "loss" in n.lower()}
        | {"test accuracy": each.curve("test", "accuracy")}
        for each in (old, new)
    )
    found = []
    for name in {**before, **after}:
        a, b = ({s: p.value for s, p in side.get(name, {}).items()} for side in (before, after))
        if step := [step for step in sorted({*a, *b}) if a.get(step) != b.get(step)][:1]:
            found.append(Divergence(step[0], f"the program's {name}, by step {step[0]}"))
    return min(found, default=None)
