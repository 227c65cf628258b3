"""Stream images for a trained model, cleaned as packing would store them."""

import itertools
import operator
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dalisuite.datasets.archives import as_folder
from dalisuite.datasets.console import plain_errors, warn
from dalisuite.datasets.images.cleaning import cleaned
from dalisuite.datasets.places import Place
from dalisuite.datasets.samples import BadSample, Sample
from dalisuite.datasets.sources import folders
from dalisuite.datasets.sources.locating import locate
from dalisuite.datasets.sources.opening import named_places, open_parts
from dalisuite.datasets.sources.readers import reader_of
from dalisuite.datasets.sources.splits import merged
from dalisuite.datasets.sources.trees import Request, open_place
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError
from dalisuite.formats.records import Form


class Streamed(NamedTuple):
    source: str
    """A path as the user wrote it, or a container and a row."""
    image: bytes | np.ndarray | BadSample
    """Pixels of shape (height, width, channels) if the encoding is raw, else an image file."""
    label: str = ""


def unlabelled_images(source: str, forms: Sequence[Form], **keys: Any) -> Iterator[Streamed]:
    """Stream an image file, a folder, a glob or anything that `pack` reads through `forms`.

    `keys` are a data set's. A source that is faulty as a whole raises `InputError`.
    """
    return _in_forms(_samples(source, forms[-1].channel_order, keys, _unlabelled), forms)


def labelled_images(source: str, forms: Sequence[Form], **keys: Any) -> Iterator[Streamed]:
    """The same for every split of anything that `pack` reads. An image without a label is bad."""
    return _in_forms(_samples(source, forms[-1].channel_order, keys, _labelled), forms)


def _in_forms(samples: Iterator[Sample], forms: Sequence[Form]) -> Iterator[Streamed]:
    *earlier, last = forms
    # The images of a pack have been through its forms, and a second resize would blur them.
    for done, group in itertools.groupby(samples, lambda sample: sample.forms):
        shared = len(list(itertools.takewhile(bool, map(operator.eq, done, earlier))))
        for form in [*earlier[shared:], last]:
            group = _through(form, group)
        for sample in group:
            assert not isinstance(sample.image, Place)
            if isinstance(sample.label, BadSample):
                yield Streamed(sample.origin, sample.label)
            else:
                yield Streamed(sample.written or sample.origin, sample.image, sample.label)


def _through(form: Form, samples: Iterator[Sample]) -> Iterator[Sample]:
    for sample, result in cleaned(samples, form, None):
        if isinstance(result, BadSample):
            yield sample._replace(label=result, image=result)
        else:
            yield sample._replace(image=result.image)


def _samples(
    source: str,
    usual_order: str | None,
    keys: dict[str, Any],
    read: Callable[[str, DatasetSpec], Iterator[Sample]],
) -> Iterator[Sample]:
    """Raw pixels have the `usual_order` of channels, unless a key says so or they are a pack's."""
    order = keys.get("channel_order")
    spec = DatasetSpec.parse({"train": source, **keys, "channel_order": order or usual_order})
    count, was_swapped = 0, usual_order == "bgr" and not order
    with plain_errors():
        for sample in read(source, spec):
            count += 1
            if was_swapped and sample.forms and isinstance(sample.image, np.ndarray):
                sample = sample._replace(image=sample.image[..., ::-1])
            yield sample
        if not count:
            raise InputError(f"{source} holds no images")


def _unlabelled(source: str, spec: DatasetSpec) -> Iterator[Sample]:
    places = named_places(source, spec)
    for place in places:
        for sample in _of_place(place, spec, alone=len(places) == 1):
            yield sample._replace(label="")


def _labelled(source: str, spec: DatasetSpec) -> Iterator[Sample]:
    parts = open_parts(source, spec, locate(spec.labels, spec) if spec.labels else None)
    whole = merged(source, parts, "since `evaluate` scores all that it is given")
    if whole.unlabelled:
        raise whole.unlabelled
    for remark in whole.remarks:
        warn(remark)
    yield from whole.samples()


def _of_file(file: Place, spec: DatasetSpec) -> Sample:
    """`Path` drops a `./` and doubled slashes, which the user's own list of files may have."""
    typed = re.split(r"[^/]*[*?[]", spec.train or "")[0]
    start, path = str(Path(os.path.expanduser(typed))), str(file)
    if isinstance(file, Path) and start == ".":
        path = os.path.join(typed, path)
    elif isinstance(file, Path) and file.is_relative_to(start):
        path = os.path.join(typed, file.relative_to(start)) if path != start else typed
    return Sample(path, "", file)


def _of_place(place: Place, spec: DatasetSpec, alone: bool) -> Iterator[Sample]:
    if not place.is_dir():
        if folders.is_image(place):
            yield _of_file(place, spec)
            return
        reader = reader_of(place, spec, shards_only=not alone)
        place = place if reader else as_folder(place)
        # A glob matches notes and label files too.
        if not (alone or place.is_dir() or reader and reader.holds_images(place, spec)):
            return
    if place.is_dir() and folders.holds_images(place):
        yield from (_of_file(file, spec) for _, file in folders.images_below(place))
    else:
        for part in open_place(place, Request(spec)):
            yield from part.samples()
