"""Images without their labels, cleaned as packing would store them."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dalisuite.datasets.archives import as_folder
from dalisuite.datasets.console import plain_errors
from dalisuite.datasets.images.cleaning import cleaned
from dalisuite.datasets.images.decoding import Form
from dalisuite.datasets.places import Place
from dalisuite.datasets.samples import BadSample, Sample
from dalisuite.datasets.sources import folders
from dalisuite.datasets.sources.opening import named_places
from dalisuite.datasets.sources.readers import reader_of
from dalisuite.datasets.sources.trees import Request, open_place
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError


class Unlabelled(NamedTuple):
    source: str
    """A file's path, or a container and a row."""
    image: bytes | np.ndarray | None
    """Pixels of shape (height, width, channels) if the encoding is raw, else an image file."""
    problem: str | None
    """Why there is no image, in words that follow `source`."""


def unlabelled_images(
    sources: Iterable[str],
    *,
    size: tuple[int, int] | None = None,
    channels: int = 3,
    encoding: str = "raw",
    bit_depth: int | None = None,
    threads: int | None = None,
    **keys: Any,
) -> Iterator[Unlabelled]:
    """Stream image files, folders, globs and anything that `pack` reads, in order.

    `keys` are a data set's. A source that is faulty as a whole raises `InputError`.
    """
    form = Form(size, channels, encoding, bit_depth)
    samples = (one._replace(label="") for source in sources for one in _samples(source, keys))
    for sample, result in cleaned(samples, form, threads):
        if isinstance(result, BadSample):
            yield Unlabelled(sample.origin, None, f"{result} {result.hint}".rstrip())
        else:
            yield Unlabelled(sample.origin, result[0], None)


def _samples(source: str, keys: dict[str, Any]) -> Iterator[Sample]:
    spec, count = DatasetSpec.parse({"train": source, **keys}), 0
    with plain_errors():
        places = named_places(source, spec)
        for place in places:
            for sample in _of_place(place, spec, alone=len(places) == 1):
                count += 1
                yield sample
        if not count:
            raise InputError(f"{source} holds no images")


def _of_place(place: Place, spec: DatasetSpec, alone: bool) -> Iterator[Sample]:
    if not place.is_dir():
        if folders.is_image(place):
            yield Sample(str(place), "", place)
            return
        reader = reader_of(place, spec, shards_only=not alone)
        place = place if reader else as_folder(place)
        # A glob matches notes and label files too.
        if not (alone or place.is_dir() or reader and reader.holds_images(place, spec)):
            return
    if place.is_dir() and folders.holds_images(place):
        yield from (Sample(str(file), "", file) for _, file in folders.images_below(place))
    else:
        for part in open_place(place, Request(spec)):
            yield from part.samples()
