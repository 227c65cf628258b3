"""What the graphs show. The kinds `scale`, `preprocessing`, `random-test`, and `labels` in part."""

import itertools
from collections.abc import Iterator

import numpy as np

from daliaudit.evidence import Image
from daliaudit.findings import Finding, Site, fault, unchecked, warning
from daliaudit.judging.loaders import Loader, grouped


def scale(loaders: list[Loader]) -> Iterator[Finding]:
    for loader in loaders:
        for image in (loader.drawn or loader.pipelines)[0].images:
            if cause := _wrong_scale(image):
                yield fault("scale", image.site, *cause)


def _mean(image: Image) -> np.ndarray:
    """The input that becomes 0."""
    return -np.array(image.offset) / image.gain + 0.0


def _wrong_scale(image: Image) -> tuple[str, str] | None:
    if min(image.gain) <= 0:
        return None
    mean, peak = _mean(image), image.input_peak
    if image.input == "bytes":  # unless it turns out to be a mask of 0 and 1
        is_up_to_255, is_up_to_1 = peak is None or peak > 2, False
    elif peak is not None and image.input_mean is not None:
        is_up_to_255, is_up_to_1 = image.input_mean > 8 and peak < 256, 0.05 < peak < 1.01
    else:
        return None
    if is_up_to_255 and 0 < mean.min() and mean.max() < 1 and min(image.gain) > 1:
        made = 255 * image.gain[0] + image.offset[0]
        message = f"pixels up to 255 are normalised with {_normalising(image)}"
        return f"{message}, and come out as up to {made:,.0f}", "Multiply both by 255."
    if (is_up_to_255 and mean.min() > 1000) or (is_up_to_1 and mean.min() > 20):
        given = mean[0] / 255 if is_up_to_255 else mean[0]
        message = f"a mean of {given:.4g} is taken from pixels that are at most 1"
        return message, "Divide the mean and the deviation by 255, or leave the pixels undivided."
    return None


def _normalising(image: Image) -> str:
    def shown(numbers: np.ndarray) -> str:
        texts = [f"{number:.4g}" for number in numbers]
        return texts[0] if len(set(texts)) == 1 else f"[{', '.join(texts)}]"

    return f"mean {shown(_mean(image))} and deviation {shown(1 / np.array(image.gain))}"


def _evaluating(loaders: list[Loader]) -> list[Loader]:
    """Without a pass in order over the training data, which may only gather statistics."""
    trained = {loader.source.data for loader in loaders if loader.is_training} - {""}
    return [
        each for each in loaders if each.is_training is False and each.source.data not in trained
    ]


def _main_image(loader: Loader) -> Image | None:
    """The first output, which is the model's input in all but a few programs."""
    for image in loader.pipelines[0].images:
        is_as_read = image.input == "source" and (image.gain, image.offset) == ([1], [0])
        if image.is_decoded or image.layout or not is_as_read:
            return image
    return None


def preprocessing(loaders: list[Loader]) -> Iterator[Finding]:
    trained = [image for each in loaders if each.is_training and (image := _main_image(each))]
    trained = [group[0] for group in grouped(trained, repr)]
    for loader in _evaluating(loaders) if trained else ():
        if image := _main_image(loader):
            # With several kinds of training, it is held against the one that it is most like.
            found = [list(_differences(image, other, loader)) for other in trained]
            yield from min(found, key=len)


def _differences(image: Image, trained: Image, loader: Loader) -> Iterator[Finding]:
    def told(what: str, ours: object, theirs: object) -> tuple[str, Site, str]:
        message = f"evaluation on {loader.data} has {what}{ours}, and training has {theirs}"
        return "preprocessing", image.site, message

    for what, key in (("the colours ", "colours"), ("the layout ", "layout")):
        ours, theirs = getattr(image, key), getattr(trained, key)
        if ours and theirs and ours != theirs:
            yield fault(*told(what, ours, theirs), data=loader.data)
    if not image.input or image.input != trained.input:
        cause = "an operator hides whether training and evaluation are normalised alike"
        yield unchecked("preprocessing", image.site, cause, loader.data)
    elif not _is_normalised_alike(image, trained):
        yield fault(*told("", _normalising(image), _normalising(trained)), data=loader.data)
    if image.resampling and trained.resampling and image.resampling != trained.resampling:
        yield warning(*told("", image.resampling, trained.resampling), data=loader.data)


def _is_normalised_alike(first: Image, second: Image) -> bool:
    """Within what rounding the constants does, as from 123.675 to 124."""
    if len({len(first.gain), len(second.gain)} - {1}) > 1:
        return False
    has_same_gain = np.allclose(first.gain, second.gain, rtol=0.02, atol=0)
    return bool(has_same_gain and np.allclose(first.offset, second.offset, rtol=0.01, atol=0.02))


def random_test(loaders: list[Loader]) -> Iterator[Finding]:
    for loader in _evaluating(loaders):
        pipeline = loader.pipelines[0]
        if not pipeline.random or (varies := _varies(loader)) is False:
            continue
        name, site = pipeline.random[0].name, pipeline.random[0].site
        if varies or not pipeline.is_gated:
            message = f"`{name}` changes the samples of {loader.data} at random in evaluation"
            yield fault("random-test", site, message, data=loader.data)
        else:
            message = f"`{name}` may be switched off in evaluation; a second pass would show it"
            yield unchecked("random-test", site, message, loader.data)


def _varies(loader: Loader) -> bool | None:
    """Whether the same samples came out differently. None if none came twice from one pipeline."""
    for pipeline in loader.drawn:
        parts = [p for p in loader.parts[pipeline.name] if p.noted.is_whole and p.noted.is_named]
        for first, second in itertools.pairwise(parts):
            if first.size % pipeline.batch_size == 0 and np.array_equal(first.ids(), second.ids()):
                return first.noted.digest != second.noted.digest
    return None


def class_folders(loaders: list[Loader]) -> Iterator[Finding]:
    """Readers that share most of their folders' names are taken to have the same classes."""
    sources = [(loader, p.source) for loader in loaders for p in loader.pipelines]
    numberings = [group[0] for group in grouped(sources, lambda pair: str(pair[1].classes))]
    for (other, first), (loader, second) in itertools.combinations(numberings, 2):
        shared = sorted(first.classes.keys() & second.classes.keys())
        differing = [name for name in shared if first.classes[name] != second.classes[name]]
        is_shifted = other.pipelines[0].label_steps != loader.pipelines[0].label_steps
        is_related = 2 * len(shared) > min(len(first.classes), len(second.classes))
        if differing and is_related and not is_shifted:
            name = differing[0]
            message = (
                f"the class folder `{name}` has the label {second.classes[name]} in {loader.data} "
                f"and {first.classes[name]} in {other.data}"
            )
            remedy = "Number the classes once, and give both readers `files` and `labels`."
            yield fault("labels", second.site, message, remedy, loader.data)
