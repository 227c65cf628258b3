"""Stream images for a trained model, cleaned as packing would store them."""

import itertools
import operator
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dalisuite.datasets.archives import as_folder
from dalisuite.datasets.console import report
from dalisuite.datasets.images.cleaning import cleaned
from dalisuite.datasets.places import Place
from dalisuite.datasets.samples import BadSample, ImageData, Sample
from dalisuite.datasets.sources import arrays, folders
from dalisuite.datasets.sources.locating import named_places
from dalisuite.datasets.sources.opening import open_parts
from dalisuite.datasets.sources.readers import format_of, shard_format
from dalisuite.datasets.sources.selection import from_bgr
from dalisuite.datasets.sources.splits import merged
from dalisuite.datasets.sources.trees import open_place
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError
from dalisuite.formats.records import Form


class Streamed(NamedTuple):
    source: str
    """A path as the user wrote it, or a container and a row."""
    image: ImageData | BadSample
    """Pixels of shape (height, width, channels) if the encoding is raw, else an image file."""
    label: str = ""


def unlabelled_images(source: str, forms: Sequence[Form], **keys: object) -> Iterator[Streamed]:
    """Stream an image file, a folder, a glob or anything that `pack` reads through `forms`.

    `keys` are a data set's. A source that is faulty as a whole raises `InputError`.
    """
    spec = _spec(source, forms, keys)
    places = named_places(spec)
    samples = (one for place in places for one in _of_place(place, spec, len(places) == 1))
    return _in_forms((sample._replace(label="") for sample in samples), forms, spec, keys)


def labelled_images(source: str, forms: Sequence[Form], **keys: object) -> Iterator[Streamed]:
    """The same for every split of anything that `pack` reads. An image without a label is bad."""
    spec = _spec(source, forms, keys)
    whole = merged(source, open_parts(spec), "since `evaluate` scores all that it is given")
    if whole.unlabelled:
        raise whole.unlabelled
    report(whole.findings, [*spec.accept, "merged-splits"])
    return _in_forms(whole.samples(), forms, spec, keys)


def _spec(source: str, forms: Sequence[Form], keys: dict[str, object]) -> DatasetSpec:
    """Raw pixels have the order of the training data, unless a key says otherwise."""
    order = keys.get("channel_order") or forms[-1].channel_order
    return DatasetSpec.parse({"train": source, **keys, "channel_order": order})


def _in_forms(
    samples: Iterator[Sample], forms: Sequence[Form], spec: DatasetSpec, keys: dict[str, object]
) -> Iterator[Streamed]:
    group = None
    for done, group in itertools.groupby(samples, lambda sample: sample.forms):
        # An earlier pack is RGB, whichever order its own source had.
        if spec.channel_order == "bgr" and (keys.get("channel_order") or not done):
            group = map(from_bgr, group)
        # The images of a pack have been through its forms, and a second resize would blur them.
        shared = len(list(itertools.takewhile(bool, map(operator.eq, done, forms[:-1]))))
        for form in forms[shared:]:
            group = _through(form, group)
        for sample in group:
            assert not isinstance(sample.image, Place)
            if isinstance(sample.label, BadSample):
                yield Streamed(sample.origin, sample.label)
            else:
                yield Streamed(sample.written or sample.origin, sample.image, sample.label)
    if group is None:
        raise InputError(f"{spec.train} holds no images")


def _through(form: Form, samples: Iterator[Sample]) -> Iterator[Sample]:
    for sample, result in cleaned(samples, form, None):
        if isinstance(result, BadSample):
            yield sample._replace(label=result, image=result)
        else:
            yield sample._replace(image=result.image)


def _of_file(file: Place, spec: DatasetSpec) -> Sample:
    """`Path` drops a `./` and doubled slashes, which the user's own list of files may have."""
    typed = re.split(r"[^/]*[*?[]", spec.train)[0]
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
        format = format_of(place, spec) if alone else shard_format(place, spec)
        place = place if format else as_folder(place, spec.text_encoding)
        # A glob matches notes and label files too.
        if not (alone or place.is_dir() or format and not arrays.is_other_array(place, spec)):
            return
    if place.is_dir() and folders.holds_images(place):
        yield from (_of_file(file, spec) for file in folders.images_below(place))
    else:
        for part in open_place(place, spec):
            yield from part.samples()
