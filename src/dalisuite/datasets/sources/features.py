"""Samples from records of named features, which TFRecord, WebDataset and JSON lines all hold."""

import itertools
import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from dalisuite.datasets.kinds import starts_like_image
from dalisuite.datasets.names import column_key, named_like_image, names_labels
from dalisuite.datasets.places import Place, size
from dalisuite.datasets.samples import BadSample, Sample, Samples, Source, Unsized
from dalisuite.datasets.sources import columns
from dalisuite.datasets.sources.labels import class_name
from dalisuite.datasets.sources.links import Links
from dalisuite.datasets.sources.selection import comparable
from dalisuite.datasets.spec import DatasetSpec

Features = dict[str, list[Any]]
Records = Generator[tuple[str, Features | BadSample], None, None]
"""Each after its place in the file, such as `record 3`."""

_RECORDS_SAMPLED = 32


def open_records(
    file: Place, records: Callable[[], Records], spec: DatasetSpec, links: Links | None = None
) -> list[Source]:
    """With `links`, an image is named by its path."""
    with closing(records()) as stream:
        sound = (record for _, record in stream if isinstance(record, dict))
        first = list(itertools.islice(sound, _RECORDS_SAMPLED if links else 1))
    names = sorted(first[0]) if first else []
    image, label, grouped, unlabelled, conditions = "", "", "", None, {}
    if first:
        image = names[columns.image_column(names, _images(first, names, links), spec, file)]
        others = [index for index, name in enumerate(names) if name != image]
        if len(others) > 1 or any(columns.names_splits(names[index]) for index in others):
            others = [index for index in others if names_labels(names[index])]
        index, unlabelled = columns.label_column(names, others, spec, file)
        label = "" if index is None else names[index]
        conditions = columns.conditions(names, spec, file)
        index = columns.group_column(names, spec, file)
        grouped = "" if index is None else names[index]

    def source_where(more: columns.Conditions) -> Source:
        kept = [(names[index], values) for index, values in (conditions | more).items()]

        def samples() -> Samples:
            for place, record in records():
                origin = f"{file.name} {place}"
                if isinstance(record, BadSample):
                    yield Sample(origin, record, record)
                elif all(comparable(_one(record, key)) in values for key, values in kept):
                    name = class_name(record.get(label))
                    group = (
                        columns.group_in(grouped, _one(record, grouped), spec) if grouped else None
                    )
                    if not links:
                        yield Sample(origin, name, _image(record, image), group=group)
                        continue
                    path, found = links.follow(written := _text(record, image))
                    origin = f"{origin}: {path}".removesuffix(": ")
                    yield Sample(origin, name, found, written=written, group=group)

        def files() -> Iterator[Place]:
            yield file
            for _, record in records() if links else ():
                yield from (
                    links.find(_text(record, image)) if links and isinstance(record, dict) else ()
                )

        def count() -> int:
            if links or not first:
                return sum(1 for _ in records())
            with closing(records()) as stream:  # a second pass over a shard would cost too much
                some = [
                    one
                    for _, one in itertools.islice(stream, _RECORDS_SAMPLED)
                    if isinstance(one, dict)
                ]
            lengths = (
                len(value)
                for one in some
                for value in one.get(image, [])
                if isinstance(value, bytes)
            )
            return size(file) * len(some) // max(sum(lengths), 1)

        return Source(str(file), samples, files, count, unlabelled=unlabelled)

    def values_of(index: int) -> Iterator[object]:
        return (_one(record, names[index]) for _, record in records() if isinstance(record, dict))

    splits = {index: name for index, name in enumerate(names) if columns.names_splits(name)}
    return columns.divided(source_where, splits, values_of, spec)


def _one(features: Features, name: str) -> Any:
    values = features.get(name, [])
    return values[0] if len(values) == 1 else None


def _text(features: Features, name: str) -> str:
    value = _one(features, name)
    return str(value) if isinstance(value, (str, int)) else ""


def _images(first: list[Features], names: list[str], links: Links | None) -> list[int]:
    """The features that may hold the images."""
    if links:
        cells = [[_text(record, name) for record in first] for name in names]
        links.settle([cell for column in cells for cell in column])
        return [
            index
            for index, column in enumerate(cells)
            if not names_labels(names[index])
            and any(named_like_image(cell) or links.find(cell) for cell in column)
        ]
    values = [_one(first[0], name) for name in names]
    blobs = [index for index, value in enumerate(values) if isinstance(value, bytes)]
    return [index for index in blobs if starts_like_image(values[index])] or blobs


def _image(features: Features, key: str) -> bytes | np.ndarray | BadSample:
    """An image file, or bare pixels whose size other features give."""
    data = _one(features, key)
    if not isinstance(data, bytes):
        return BadSample(f"has no image: its feature {key!r} is not one string of bytes")
    if starts_like_image(data):
        return data
    numbers = {column_key(name).removeprefix("image"): _one(features, name) for name in features}
    sides = [numbers.get("height"), numbers.get("width")]
    if all(isinstance(side, int) and side > 0 for side in sides):
        channels, rest = divmod(len(data), math.prod(sides))  # type: ignore[arg-type]
        stated = numbers.get("depth") or numbers.get("channels")
        # Without a stated depth, four bytes a pixel could as well be one float.
        if not rest and channels in ((stated,) if stated in (1, 2, 3, 4) else (1, 3)):
            return np.frombuffer(data, np.uint8).reshape(*sides, channels)  # type: ignore
    return Unsized(data)
