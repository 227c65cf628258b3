"""The gates and the warnings of a program, and what stays unchecked. See docs/programs.md."""

import math
from collections.abc import Iterator
from typing import Any

from dalisuite.common.text import some
from dalisuite.formats.runs import OUTPUT
from dalisuite.results.outcome import AuditRow, Outcome
from dalisuite.results.reasons import Doubt, Gate, Reason


def gates(outcome: Outcome) -> Iterator[Reason]:
    run, accuracy = outcome.run, outcome.last("test", "accuracy")
    tag = run.accuracy_tag or "the printed accuracy"
    if accuracy is None and run.accuracy_pattern:
        yield Reason(Gate.TAG, "no output matches `accuracy_pattern`", f"the run's {OUTPUT}")
    elif accuracy is None and run.accuracy_tag:
        yield _no_single_curve(outcome, tag, "set `accuracy_tag` to one")
    elif accuracy is not None and math.isfinite(accuracy) and not 0 <= accuracy <= 1:
        yield Reason(Gate.TAG, f"{tag} ends at {accuracy:g}; log a share from 0 to 1")
    losses = {n: curve for n, curve in outcome.curves_named().items() if "loss" in n.lower()}
    for ours, theirs in (run.tags or {}).items():
        if len(found := outcome.curves_named(theirs)) != 1:
            yield _no_single_curve(outcome, theirs, f"set `tags.{ours}` to one")
        losses |= found if ours.endswith("loss") else {}
    for name, curve in {**losses, tag: outcome.curve("test", "accuracy")}.items():
        if bad := [step for step, point in curve.items() if not math.isfinite(point.value)]:
            yield Reason(Gate.NON_FINITE, f"{name} is {curve[bad[0]].value} at step {bad[0]}")
            break


def _no_single_curve(outcome: Outcome, tag: str, remedy: str) -> Reason:
    found = list(outcome.curves_named(tag))
    cause = f"{len(found)} curves are" if found else "no curve is"
    known = some(found or list(outcome.curves_named()))
    known = known or "it logged none; see `accuracy_pattern`"
    return Reason(Gate.TAG, f"{cause} named {tag}; {remedy} ({known})")


def unchecked(outcome: Outcome) -> list[Gate]:
    record, splits = outcome.record or {}, {row.split for row in outcome.audit_rows()}
    lacks_test = outcome.run.has_accuracy and splits == {"train"}
    is_partial = record.get("watched", {}).get("is_partial") or splits == {"test"} or lacks_test
    left = {
        Gate.AUDIT: is_partial or not splits,
        Gate.BACKEND: True,
        Gate.INCOMPLETE: True,
        Gate.SAMPLES: outcome.run.has_accuracy and not outcome.curve("test", "samples"),
        Gate.GPU: record.get("stand_in"),
    }
    return [gate for gate, is_left in left.items() if is_left]


def warnings(outcome: Outcome) -> Iterator[Reason]:
    """One of each kind for each split, with the figures of its first faulty pass."""
    found: dict[tuple[Doubt, str], str] = {}
    for row, facts in outcome.watched:
        if shared := facts["shared"]:
            found.setdefault(
                (Doubt.SHARDS, row.split),
                f"two pipelines of one iterator delivered the same {shared:,} samples of "
                f"{row.split}, so give each reader its own `shard_id`, and `num_shards`",
            )
        if facts["is_whole"] and (fault := _fault(outcome, row, facts)):
            found.setdefault((fault[0], row.split), fault[1])
    return (Reason(kind, text) for (kind, _), text in found.items())


def _fault(outcome: Outcome, row: AuditRow, facts: dict[str, Any]) -> tuple[Doubt, str] | None:
    is_scoring = row.split in ("test", "validation") or not (
        row.split == "train" or facts["shuffles"]
    )
    counted = outcome.last(row.split if row.split == "validation" else "test", "samples")
    is_masked = is_scoring and counted == row.expected
    # Padding is how a reader delivers every sample, and in training a few copies do no harm.
    is_padding = facts["pads"] and not (is_scoring or facts["shared"])
    if not (row.missing or (row.repeated and not (is_masked or is_padding))):
        return None
    remedies = {
        "give each reader its own `shard_id`": facts["shared"],
        "use `LastBatchPolicy.FILL`": facts["drops"],
        "set `pad_last_batch=True` on the reader": not facts["pads"],
        "mask the copies and log `test/samples`": is_scoring,
    }
    remedy = ", and ".join(text for text, is_needed in remedies.items() if is_needed)
    return Doubt.PADDING if is_scoring else Doubt.EPOCH, (
        f"pass {row.epoch} over {row.split} missed {row.missing:,} and repeated {row.repeated:,} "
        f"of {row.expected:,} samples, so {remedy or 'set `stick_to_shard=True` on the reader'}"
    )
