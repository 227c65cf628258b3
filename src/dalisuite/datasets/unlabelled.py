"""Images without their labels, cleaned as packing would store them."""

import itertools
import operator
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dalisuite.datasets.archives import as_folder
from dalisuite.datasets.console import plain_errors
from dalisuite.datasets.images.cleaning import cleaned
from dalisuite.datasets.places import Place
from dalisuite.datasets.samples import BadSample, Sample
from dalisuite.datasets.sources import folders
from dalisuite.datasets.sources.opening import named_places
from dalisuite.datasets.sources.readers import reader_of
from dalisuite.datasets.sources.trees import Request, open_place
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError
from dalisuite.formats.records import Form


class Unlabelled(NamedTuple):
    source: str
    """A path as the user wrote it, or a container and a row."""
    image: bytes | np.ndarray | BadSample
    """Pixels of shape (height, width, channels) if the encoding is raw, else an image file."""


def unlabelled_images(source: str, forms: Sequence[Form], **keys: Any) -> Iterator[Unlabelled]:
    """Stream an image file, a folder, a glob or anything that `pack` reads through `forms`.

    `keys` are a data set's. A source that is faulty as a whole raises `InputError`.
    """
    *earlier, last = forms
    samples = _samples(source, last.channel_order, keys)
    # The images of a pack have been through its forms, and a second resize would blur them.
    for done, group in itertools.groupby(samples, lambda sample: sample.forms):
        shared = len(list(itertools.takewhile(bool, map(operator.eq, done, earlier))))
        for form in [*earlier[shared:], last]:
            group = _through(form, group)
        for sample in group:
            assert not isinstance(sample.image, Place)
            is_bad = isinstance(sample.image, BadSample)
            yield Unlabelled(
                sample.origin if is_bad else sample.written or sample.origin, sample.image
            )


def _through(form: Form, samples: Iterator[Sample]) -> Iterator[Sample]:
    for sample, result in cleaned(samples, form, None):
        if isinstance(result, BadSample):
            yield sample._replace(label=result, image=result)
        else:
            yield sample._replace(image=result.image)


def _samples(source: str, usual_order: str | None, keys: dict[str, Any]) -> Iterator[Sample]:
    """Raw pixels have the `usual_order` of channels, unless a key says so or they are a pack's."""
    order = keys.get("channel_order")
    spec = DatasetSpec.parse({"train": source, **keys, "channel_order": order or usual_order})
    count, was_swapped = 0, usual_order == "bgr" and not order
    with plain_errors():
        places = named_places(source, spec)
        for place in places:
            for sample in _of_place(place, spec, alone=len(places) == 1):
                count += 1
                if was_swapped and sample.forms and isinstance(sample.image, np.ndarray):
                    sample = sample._replace(image=sample.image[..., ::-1])
                yield sample._replace(label="")
        if not count:
            raise InputError(f"{source} holds no images")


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
