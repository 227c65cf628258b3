"""Whether one experiment's runs are less accurate or slower than others, beyond the noise."""

import math
import statistics
from collections.abc import Sequence

from dalisuite.results import noise
from dalisuite.results.outcome import Outcome
from dalisuite.results.pairs import margin_of

_LEAST_SECONDS = 1.0  # a shorter delay can be one stall of the machine


def mean_accuracy(outcomes: Sequence[Outcome]) -> float:
    """NaN if there is no run, or one has no accuracy."""
    scores = [each.last("test", "accuracy") if each.run.has_accuracy else None for each in outcomes]
    return sum(math.nan if s is None else s for s in scores) / len(scores) if scores else math.nan


def accuracy_change(
    old: Sequence[Outcome], new: Sequence[Outcome], again: Sequence[Outcome]
) -> tuple[bool, list[str]]:
    """Whether it fell. `again` is a second training of `old`, whose gap to it counts as noise."""
    if not new[0].run.has_accuracy:
        return False, []
    before, after = ([(each.folder, mean_accuracy([each])) for each in side] for side in (old, new))
    margin, _ = margin_of(before, after, old[0].samples("test"))
    was, now = mean_accuracy(old), mean_accuracy(new)
    margin += abs(was - mean_accuracy(again or old))
    return was - now > margin, [f"test accuracy {was:.4f} -> {now:.4f} (noise {margin:.4f})"]


def slowdown(old: Sequence[Outcome], new: Sequence[Outcome]) -> list[str]:
    machines = [(outcome.record or {})["machine"] for outcome in (*old, *new)]
    kinds = {
        tuple(each.get(key) for key in ("processor", "cores", "accelerator")) for each in machines
    }
    before, after = ([seconds(outcome) for outcome in side] for side in (old, new))
    if len(kinds) > 1 or not all([*before, *after]):
        return []
    loads = [machine["others_share"] for machine in machines]
    margin = noise.speed_margin([1 / s for s in before], len(after))
    margin += noise.load_allowance(loads[: len(old)], loads[len(old) :])
    took, takes = statistics.geometric_mean(before), statistics.geometric_mean(after)
    is_slower = math.log(takes / took) > margin and takes - took > _LEAST_SECONDS
    return [f"slower: training took {took:.1f} -> {takes:.1f} s"] if is_slower else []


def seconds(outcome: Outcome) -> float:
    """For all of its steps, also if it was resumed, without compiling. 0 if that is unknown."""
    if outcome.run.is_program:
        times = [p.wall_time for curve in outcome.curves_named().values() for p in curve.values()]
        return max(times, default=0) - min(times, default=0)
    speed = (outcome.record or {})["timing"]["images_per_s"]
    images = outcome.planned_steps / outcome.steps_per_epoch * outcome.samples("train")
    return images / speed if speed else 0.0
