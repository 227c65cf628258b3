"""Parquet files as Hugging Face writes them: images as bytes or paths, and labels."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from dalisuite.datasets.archives import archives_around
from dalisuite.datasets.limits import MAX_RECORD_BYTES
from dalisuite.datasets.names import names_images, names_labels
from dalisuite.datasets.places import Place, check_unpacked_size, is_compressed, on_disk
from dalisuite.datasets.samples import Source
from dalisuite.datasets.sources.columns import Columns
from dalisuite.datasets.sources.labels import declared_name, distinct
from dalisuite.datasets.sources.links import Links
from dalisuite.datasets.sources.splits import names_splits
from dalisuite.datasets.sources.tabular import Rows, Table
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError

_BATCH_BYTES = 4 * 2**20


def open_parquet(file: Place, spec: DatasetSpec) -> list[Source]:
    # In a compressed file, each of Parquet's many seeks would start from the top.
    copy = on_disk(file) if archives_around(file) or is_compressed(file) else None

    @contextmanager
    def opened() -> Iterator[pq.ParquetFile]:
        with open(copy.name, "rb") if copy else file.open("rb") as stream:
            try:
                yield pq.ParquetFile(
                    stream, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
                )
            except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
                cause = str(error).strip()
                raise InputError(
                    f"{file} is damaged or cut off ({cause}); download it again"
                ) from None

    with opened() as parquet:
        schema, count = parquet.schema_arrow, parquet.metadata.num_rows
        batch_rows = _batch_rows(parquet.metadata, file)
        names, declared = schema.names, _declared(schema)
        blobs = [field.name for field in schema if _holds_bytes(field.type)]
    columns = Columns(file, names, spec)
    image = columns.image(blobs or list(filter(names_images, names)))

    def rows(wanted: set[str]) -> Rows:
        number = 0
        with opened() as parquet:
            for batch in parquet.iter_batches(batch_rows, columns=list(wanted), use_threads=False):
                for row in batch.to_pylist():
                    number += 1
                    for name in declared.keys() & row:
                        row[name] = declared_name(row[name], declared[name])
                    yield f"row {number}", row
        if number != count:
            raise InputError(f"{file} is damaged: rows are missing from it; download it again")

    others = [name for name in names if name != image]
    likely = [name for name in others if name in declared or names_labels(name)]
    labels = likely or [name for name in others if not names_splits(name)]
    splits = list(filter(names_splits, names))
    is_struct = pa.types.is_struct(schema.field(image).type)
    links = Links(file, spec) if is_struct or image not in blobs else None
    paths = f"{image}.path" if is_struct else image
    table = Table(
        columns, rows, image, labels, splits, links, paths, lambda: count, declared=declared
    )
    return table.sources()


def _declared(schema: pa.Schema) -> dict[str, list[str]]:
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            column: distinct([str(name) for name in feature["names"]])
            for column, feature in features.items()
            if isinstance(feature, dict) and isinstance(feature.get("names"), list)
        }
    except (TypeError, KeyError, ValueError, AttributeError):
        return {}


def _holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return any(field.name in ("bytes", "path") for field in kind)
    return "binary" in str(kind) and not pa.types.is_nested(kind)


def _batch_rows(metadata: pq.FileMetaData, file: Place) -> int:
    """How many rows to read at a time. A file past the limits is refused."""
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    check_unpacked_size(file, sum(group.total_byte_size for group in groups))
    row_bytes = max([1, *(group.total_byte_size // max(group.num_rows, 1) for group in groups)])
    if row_bytes > MAX_RECORD_BYTES:
        raise InputError(
            f"{file} unpacks past the limit of {MAX_RECORD_BYTES >> 20} MiB a row; write smaller "
            "ones"
        )
    return min(max(_BATCH_BYTES // row_bytes, 1), 64)
