"""Whether a run has a score, and whether that is good enough."""

import math
import statistics
from collections.abc import Iterator

from dalisuite.checks import integrity
from dalisuite.checks.evidence import Evidence
from dalisuite.formats.findings import Finding, fault, warning
from dalisuite.formats.runs import OUTPUT

_PRINTED = "the printed accuracy"
_CLOSE = 0.2  # of the way from guessing to a perfect score


def floor(evidence: Evidence) -> Iterator[Finding]:
    keys = evidence.run.keys
    floors = {"accuracy": keys.min_accuracy, "balanced_accuracy": keys.min_balanced_accuracy}
    for metric, least in floors.items():
        score = evidence.score("test", metric)
        if score is not None and score < least:
            yield fault("floor", metric, score=score, floor=least)


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """The 95% interval of an accuracy that was measured on `count` samples."""
    pull = 1.96**2 / count
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return (share + pull / 2 - reach) / (1 + pull), (share + pull / 2 + reach) / (1 + pull)


def chance(evidence: Evidence) -> Iterator[Finding]:
    """A score that is not clearly above guessing. It is a fault if it is clearly close to that."""
    keys, score, survey = evidence.run.keys, evidence.test_accuracy, evidence.survey
    if score is None or survey is None:
        return
    sizes = [size for size in survey.test_counts if size]
    case, guessed, count = "accuracy", survey.commonest_share, evidence.independent("test")
    weight = float(count)
    if survey.is_unequal and (balanced := evidence.score("test", "balanced_accuracy")) is not None:
        case, score, guessed = "balanced_accuracy", balanced, 1 / len(sizes)
        # A mean of recalls is as uncertain as if each class had the harmonic mean of their sizes.
        weight *= statistics.harmonic_mean(sizes) / statistics.mean(sizes)
    low, high = wilson_interval(score, weight)
    if low > guessed:
        return
    # Without predictions, nothing shows whether a program finds the rare classes.
    baseline = 1 / len(sizes) if survey.is_unequal else guessed
    is_close = len(sizes) > 1 and high < min(2 * baseline, baseline + _CLOSE * (1 - baseline))
    has_floor = keys.min_accuracy or keys.min_balanced_accuracy
    unit = "groups" if evidence.groups("test") else "images"
    found = fault if is_close and not has_floor else warning
    yield found("chance", case, score=score, count=count, unit=unit, chance=guessed)


def reported(evidence: Evidence) -> Iterator[Finding]:
    """A program gave the curves that its keys name."""
    keys, accuracy = evidence.run.keys, evidence.last("test", "accuracy")
    if accuracy is None and keys.accuracy_pattern:
        yield fault("tag", "pattern", see=f"the run's {OUTPUT}")
    elif accuracy is None and keys.accuracy_tag:
        yield _no_single_curve(evidence, keys.accuracy_tag, "accuracy_tag")
    elif accuracy is not None and math.isfinite(accuracy) and not 0 <= accuracy <= 1:
        yield fault("tag", "range", tag=keys.accuracy_tag or _PRINTED, value=accuracy)
    for ours, theirs in keys.tags.items():
        if len(evidence.curves_named(theirs)) != 1:
            yield _no_single_curve(evidence, theirs, f"tags.{ours}")


def _no_single_curve(evidence: Evidence, tag: str, key: str) -> Finding:
    if found := list(evidence.curves_named(tag)):
        return fault("tag", "several", tag=tag, key=key, count=len(found), known=found)
    known = list(evidence.curves_named())
    return fault("tag", "none" if known else "no logs", tag=tag, key=key, known=known)


def finite(evidence: Evidence) -> Iterator[Finding]:
    """Of a program: its accuracy, and each curve that is a loss by its name or by `tags`."""
    keys = evidence.run.keys
    curves = {name: c for name, c in evidence.curves_named().items() if "loss" in name.lower()}
    for ours, theirs in keys.tags.items():
        if ours.endswith("loss"):
            curves |= evidence.curves_named(theirs)
    curves[keys.accuracy_tag or _PRINTED] = evidence.curve("test", "accuracy")
    return integrity.first_non_finite(curves)
