"""Records of named features as a table. TFRecord, WebDataset and JSON lines all hold such."""

import itertools
from collections.abc import Callable

from dalisuite.datasets.names import names_labels
from dalisuite.datasets.places import Place, size
from dalisuite.datasets.samples import Source
from dalisuite.datasets.signatures import starts_like_image
from dalisuite.datasets.sources.columns import Columns
from dalisuite.datasets.sources.links import Links
from dalisuite.datasets.sources.splits import names_splits
from dalisuite.datasets.sources.tabular import Cell, Record, Rows, Table
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError

_RECORDS_SAMPLED = 32


def open_features(
    file: Place, records: Callable[[], Rows], spec: DatasetSpec, links: Links | None = None
) -> list[Source]:
    """With `links`, an image is named by its path."""

    def first(count: int) -> list[Record]:
        sound = (record for _, record in records() if isinstance(record, dict))
        return list(itertools.islice(sound, count))

    def estimate() -> int:
        lengths = [len(Cell.of(record.get(image)).data) for record in first(_RECORDS_SAMPLED)]
        return size(file) * len(lengths) // max(sum(lengths), 1)

    sampled = first(_RECORDS_SAMPLED if links else 1)
    if not sampled:
        causes = [f"; {place} {problem}" for place, problem in itertools.islice(records(), 1)]
        raise InputError(f"{file} has no sound record{''.join(causes)}")
    names = sorted(sampled[0])
    columns = Columns(file, names, spec)
    image = columns.image(_paths(sampled, names, links) if links else _blobs(sampled[0]))
    others = [name for name in names if name != image]
    splits = list(filter(names_splits, names))
    labels = list(filter(names_labels, others)) if len(others) > 1 or splits else others
    count = None if links else estimate
    return Table(columns, lambda _: records(), image, labels, splits, links, count=count).sources()


def _paths(records: list[Record], names: list[str], links: Links) -> list[str]:
    paths = {name: [Cell.of(record.get(name)).path for record in records] for name in names}
    links.settle([path for column in paths.values() for path in column])
    return links.columns_of_paths(paths)


def _blobs(record: Record) -> list[str]:
    blobs = {name: cell for name, cell in sorted(record.items()) if isinstance(cell, bytes)}
    return [name for name, data in blobs.items() if starts_like_image(data)] or list(blobs)
