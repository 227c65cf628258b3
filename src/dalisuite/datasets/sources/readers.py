"""Recognise a file's format by its content. Formats have the names that the key `format` takes."""

from dalisuite.datasets.archives import is_archive, is_tar, is_zip
from dalisuite.datasets.places import Place, head
from dalisuite.datasets.samples import Source
from dalisuite.datasets.signatures import impostor, starts_like_image, unread
from dalisuite.datasets.sources import (
    arrays,
    caffe2_lmdb,
    jsonlines,
    lists,
    text_files,
    tfrecord,
    webdataset,
)
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError
from dalisuite.formats.framing import stated_length

FORMATS = (
    "class folders, a list or table, JSON lines, NumPy arrays, WebDataset, IDX, Caffe2 LMDB, "
    "Parquet, TFRecord, or a zip or tar of one of these"
)


def _open_parquet(file: Place, spec: DatasetSpec) -> list[Source]:
    from dalisuite.datasets.sources.parquet import open_parquet  # PyArrow is slow to import

    return open_parquet(file, spec)


READERS = {
    "tfrecord": tfrecord.open_tfrecord,
    "parquet": _open_parquet,
    "lmdb": caffe2_lmdb.open_lmdb,
    "idx": arrays.open_array,
    "webdataset": webdataset.open_webdataset,
    "numpy": arrays.open_array,
    "jsonl": jsonlines.open_json_lines,
    "table": lists.open_list,
}


def shard_format(file: Place, spec: DatasetSpec) -> str | None:
    """Among the formats that may come in several files, which are all but those of text."""
    start = head(file)
    if stated_length(start) is not None:
        return "tfrecord"
    if start.startswith(b"PAR1"):
        return "parquet"
    if caffe2_lmdb.is_lmdb(start) or file.name == "data.mdb":
        return "lmdb"
    if arrays.is_idx(start):
        return "idx"
    if is_tar(start) and webdataset.is_webdataset(file, spec):
        return "webdataset"
    return "numpy" if arrays.is_npy(start) else None


def text_format(file: Place) -> str | None:
    start = head(file)
    if is_archive(start) or starts_like_image(start) or not (text := text_files.decoded(start)):
        return None
    if jsonlines.is_json_lines(file, text):
        return "jsonl"
    return None if impostor(start) or unread(start) else "table"


def format_of(file: Place, spec: DatasetSpec) -> str | None:
    """None also for an archive that is to be read as a folder."""
    if not spec.format:
        return shard_format(file, spec) or text_format(file)
    start = head(file)
    is_folder = is_zip(start) or (is_tar(start) and spec.format != "webdataset")
    return None if is_folder or spec.format == "folders" else spec.format


def refusal(file: Place) -> InputError:
    """For a file of no format."""
    start = head(file)
    if starts_like_image(start):
        return InputError(f"{file} is a single image; a source is {FORMATS}")
    cause = impostor(start) or unread(start)
    return InputError(f"{file} {cause or f'is of no kind that can be read; a source is {FORMATS}'}")
