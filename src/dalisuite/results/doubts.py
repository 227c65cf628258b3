"""Warnings: reasons why a run's pass may say too little. docs/verdict.md lists them."""

import math
from collections.abc import Iterator

from dalisuite.common.text import some
from dalisuite.formats.records import DEFAULT_TEST_SHARE, SHUFFLE_BYTES
from dalisuite.results.outcome import Outcome
from dalisuite.results.reasons import Doubt, Reason

_FAR = 1.5
_SMALL_WINDOW = 0.25
_MANY_TWINS, _FEWEST_TWINS = 0.25, 5


def warnings(outcome: Outcome) -> tuple[Reason, ...]:
    packed = [text for m in outcome.manifests.values() for text in (m or {}).get("warnings", [])]
    doubts = (_chance, _test_split, _validation_split, _twins, _shares, _shuffle)
    found = [reason for doubt in doubts for reason in doubt(outcome)]
    return tuple(dict.fromkeys([*found, *(Reason(None, text) for text in packed)]))


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """The 95% interval of an accuracy that was measured on `count` samples."""
    pull = 1.96**2 / count
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return (share + pull / 2 - reach) / (1 + pull), (share + pull / 2 + reach) / (1 + pull)


def _chance(outcome: Outcome) -> Iterator[Reason]:
    accuracy, survey = outcome.last("test", "accuracy"), outcome.survey
    if survey and accuracy is not None and 0 <= accuracy <= 1:
        count, unit = outcome.independent("test"), "groups" if outcome.groups("test") else "images"
        if wilson_interval(accuracy, count)[0] <= survey.commonest_share:
            yield Reason(
                Doubt.CHANCE,
                f"{accuracy:.3g} on {count:,} test {unit} is not clearly "
                f"above {survey.commonest_share:.3g}, from always naming the commonest class",
            )


def _test_split(outcome: Outcome) -> Iterator[Reason]:
    survey, manifest = outcome.survey, outcome.manifests["test"]
    if not (survey and manifest):
        return
    if survey.in_both_splits:
        yield Reason(
            Doubt.OVERLAP,
            f"{survey.in_both_splits:,} of {manifest['samples']:,} test images "
            "are also in training",
        )
    counts = zip(manifest["classes"], survey.test_counts, strict=True)
    if untested := [name for name, count in counts if not count]:
        yield Reason(
            Doubt.UNTESTED, f"{len(untested):,} class(es) have no test image: {some(untested)}"
        )


def _validation_split(outcome: Outcome) -> Iterator[Reason]:
    """A split that is cut from the training data keeps an image's copies together."""
    survey, manifest = outcome.survey, outcome.manifests.get("validation")
    if not (survey and manifest) or "hold_out" in manifest.get("origin", {}):
        return
    shared = {"training": survey.validation_in_train, "the test split": survey.validation_in_test}
    for other, count in shared.items():
        if count:
            yield Reason(
                Doubt.OVERLAP,
                f"{count:,} of {manifest['samples']:,} validation images are also in {other}",
            )


def has_many_twins(outcome: Outcome, split: str) -> bool:
    twins = outcome.twins(split)
    return bool(twins and twins["found"] >= max(_FEWEST_TWINS, _MANY_TWINS * twins["looked_at"]))


def _twins(outcome: Outcome) -> Iterator[Reason]:
    for split in ("test", "validation"):
        if (twins := outcome.twins(split)) and has_many_twins(outcome, split):
            sampled = "sampled " * (twins["looked_at"] < outcome.samples(split))
            yield Reason(
                Doubt.TWINS,
                f"{twins['found']:,} of {twins['looked_at']:,} {sampled}{split} images have a near "
                "copy in training, which flatters the score, so keep the shots of one subject "
                "together with `group_key` or `group_pattern`",
            )


def _shares(outcome: Outcome) -> Iterator[Reason]:
    origin = (outcome.manifests["train"] or {}).get("origin", {})
    rest = outcome.samples("train")
    why = "a group stays whole" if "groups" in origin else "each class is cut by itself"
    if "hold_out" in origin and "validation" in outcome.manifests:
        if not outcome.run.fold:
            asked = origin["hold_out"]["share"]
            yield from _far("validation", asked, outcome.samples("validation"), rest, why)
        rest += outcome.samples("validation")
    if "train" in origin and not {"test", "declared"} & origin.keys():
        asked = origin.get("test_share", DEFAULT_TEST_SHARE)
        yield from _far("test_share", asked, outcome.samples("test"), rest, why)


def _far(key: str, asked: float, held: int, rest: int, why: str) -> Iterator[Reason]:
    if not asked / _FAR <= held / (held + rest) <= asked * _FAR:
        yield Reason(
            Doubt.HOLD_OUT,
            f"`{key}: {asked:g}` took {held:,} of {held + rest:,} images, since {why}",
        )


def _shuffle(outcome: Outcome) -> Iterator[Reason]:
    settings, size = outcome.run.settings, (outcome.manifests["train"] or {}).get("size_bytes", 1)
    window = SHUFFLE_BYTES * settings["processes"] / size
    if settings.get("reader") == "caffe2" and window < _SMALL_WINDOW:
        yield Reason(
            Doubt.SHUFFLE,
            f"the window holds {window:.1%} of the data, so each epoch comes in nearly "
            "the same order; set `reader: indexed`",
        )
