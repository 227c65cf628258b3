"""The table of formats. A file is read by the first one that recognises its content."""

from collections.abc import Callable
from dataclasses import dataclass

from dalisuite.datasets import kinds
from dalisuite.datasets.archives import is_archive
from dalisuite.datasets.places import Place, head
from dalisuite.datasets.samples import Source
from dalisuite.datasets.sources import (
    arrays,
    caffe2,
    idx,
    jsonlines,
    tables,
    text,
    tfrecord,
    webdataset,
)
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError
from dalisuite.formats import framing


@dataclass(frozen=True)
class Reader:
    recognises: Callable[[Place, bytes, DatasetSpec], bool]
    """From the file, its first bytes and the settings."""
    open: Callable[[Place, Place | None, DatasetSpec], list[Source]]
    """From the file, the label file that the user named, and the settings."""
    has_columns: bool = True
    holds_images: Callable[[Place, DatasetSpec], bool] = lambda file, spec: True
    """False for a file of labels, which is read along with its images."""
    rank: int | None = 0
    """In a folder, the files of the lowest rank are its shards. None is never a shard."""


def _open_parquet(file: Place, _: Place | None, spec: DatasetSpec) -> list[Source]:
    from dalisuite.datasets.sources.parquet import open_parquet  # PyArrow is slow to import

    return open_parquet(file, spec)


def _is_table(start: bytes) -> bool:
    other = is_archive(start) or kinds.starts_like_image(start)
    return not (other or kinds.impostor(start) or kinds.unread(start)) and bool(text.decoded(start))


READERS = {
    "TFRecord": Reader(
        lambda file, start, spec: framing.stated_length(start) is not None,
        lambda file, labels, spec: tfrecord.open_tfrecord(file, spec),
    ),
    "Parquet": Reader(lambda file, start, spec: start.startswith(b"PAR1"), _open_parquet),
    "Caffe2 LMDB": Reader(
        lambda file, start, spec: caffe2.is_lmdb(start) or file.name == "data.mdb",
        lambda file, labels, spec: caffe2.open_lmdb(file, spec),
        has_columns=False,
    ),
    "IDX": Reader(
        lambda file, start, spec: idx.dimensions(start) > 0,
        lambda file, labels, spec: [idx.open_idx(file, labels)],
        has_columns=False,
        holds_images=lambda file, spec: idx.dimensions(head(file)) > 1,
    ),
    "WebDataset": Reader(
        webdataset.is_webdataset,
        lambda file, labels, spec: webdataset.open_webdataset(file, spec),
        rank=1,
    ),
    "NumPy arrays": Reader(
        lambda file, start, spec: arrays.is_array(start),
        lambda file, labels, spec: [arrays.open_array(file, labels, spec)],
        has_columns=False,
        holds_images=arrays.holds_images,
        rank=2,
    ),
    "JSON lines": Reader(
        lambda file, start, spec: jsonlines.is_json_lines(file, start),
        lambda file, labels, spec: jsonlines.open_json_lines(file, spec),
        rank=None,
    ),
    "a list or table": Reader(
        lambda file, start, spec: _is_table(start),
        lambda file, labels, spec: tables.open_table(file, spec),
        rank=None,
    ),
}
FORMATS = f"class folders, {', '.join(reversed(READERS))}, or a zip or tar of one of these"


def reader_of(file: Place, spec: DatasetSpec, shards_only: bool = False) -> Reader | None:
    start = head(file)
    readers = [one for one in READERS.values() if one.rank is not None or not shards_only]
    return next((reader for reader in readers if reader.recognises(file, start, spec)), None)


def refusal(file: Place) -> InputError:
    """For a file that no reader recognises."""
    start = head(file)
    if kinds.starts_like_image(start):
        return InputError(f"{file} is a single image; a source is {FORMATS}")
    cause = kinds.impostor(start) or kinds.unread(start)
    return InputError(f"{file} {cause or f'is of no kind that can be read; a source is {FORMATS}'}")
