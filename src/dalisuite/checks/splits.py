"""Whether a run's splits can give a score that means something."""

from collections.abc import Iterator

from dalisuite.checks.evidence import Evidence, Finished
from dalisuite.checks.scores import wilson_interval
from dalisuite.formats.findings import Finding, fault, warning
from dalisuite.formats.overlap import copies
from dalisuite.formats.records import DEFAULT_TEST_SHARE, SHUFFLE_BYTES

_FAR = 1.5
_SMALL_WINDOW = 0.25
_MANY_TWINS, _FEWEST_TWINS = 0.25, 5
_TOO_MANY_TWINS = 1 / 3


def surveyed(evidence: Finished) -> Iterator[Finding]:
    if evidence.survey is None and evidence.record.is_surveyed:
        yield fault("missing", "survey", dataset=evidence.run.keys.dataset)


def from_packing(evidence: Evidence) -> Iterator[Finding]:
    return (finding for manifest in evidence.manifests.values() for finding in manifest.findings)


def overlap(evidence: Evidence) -> Iterator[Finding]:
    survey, validation = evidence.survey, evidence.manifests.get("validation")
    if not survey:
        return
    yield from copies(survey.in_both_splits, evidence.samples("test"), "test")
    # A split that is cut from the training data keeps an image's copies together.
    if validation and "hold_out" not in validation.origin:
        yield from copies(survey.validation_in_train, validation.samples, "validation")
        # Those in the test split flatter its score only if validation chooses the model.
        chooses = bool(evidence.run.keys.keep or evidence.run.keys.sweep)
        shared = survey.validation_in_test
        yield from copies(shared, validation.samples, "validation", "the test split", chooses)


def untested(evidence: Evidence) -> Iterator[Finding]:
    if evidence.survey:
        counts = zip(evidence.manifests["test"].classes, evidence.survey.test_counts, strict=True)
        if names := [name for name, count in counts if not count]:
            yield warning("untested", "classes", count=len(names), names=names)


def twins(evidence: Evidence) -> Iterator[Finding]:
    for split in ("test", "validation"):
        if not (found := evidence.twins(split)):
            continue
        count, held = found["found"], found["looked_at"]
        images = f"sampled {split} images" if held < evidence.samples(split) else f"{split} images"
        if count >= max(_FEWEST_TWINS, _MANY_TWINS * held):
            is_leak = wilson_interval(count / held, held)[0] > _TOO_MANY_TWINS
            level = fault if is_leak else warning
            yield level("twins", "near", count=count, held=held, split=split, images=images)


def shares(evidence: Evidence) -> Iterator[Finding]:
    origin, total = evidence.manifests["train"].origin, evidence.samples("train")
    cuts = []
    if "hold_out" in origin:
        total += evidence.samples("validation")
        if not evidence.run.keys.fold:
            cuts.append(("validation", origin["hold_out"]["share"], "validation", total))
    if "train" in origin and not {"test", "declared"} & origin.keys():
        total += evidence.samples("test")
        cuts.append(("test_share", origin.get("test_share", DEFAULT_TEST_SHARE), "test", total))
    case = "groups" if "groups" in origin else "classes"
    for key, share, split, total in cuts:
        held = evidence.samples(split)
        if not share / _FAR <= held / total <= share * _FAR:
            yield warning("hold-out", case, key=key, share=share, held=held, total=total)


def shuffle(evidence: Evidence) -> Iterator[Finding]:
    keys = evidence.run.keys
    share = SHUFFLE_BYTES * keys.processes / evidence.manifests["train"].size_bytes
    if keys.reader == "caffe2" and share < _SMALL_WINDOW:
        yield warning("shuffle", "window", share=share)
