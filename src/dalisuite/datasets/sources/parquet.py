"""Parquet files as Hugging Face writes them: images as bytes or paths, and labels."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from dalisuite.datasets.archives import archive_of
from dalisuite.datasets.limits import MAX_RECORD_BYTES, MAX_UNPACKED_BYTES
from dalisuite.datasets.names import names_images, names_labels
from dalisuite.datasets.places import Place, is_compressed, on_disk, size
from dalisuite.datasets.samples import BadSample, Sample, Samples, Source
from dalisuite.datasets.sources import columns
from dalisuite.datasets.sources.labels import declared_name, distinct
from dalisuite.datasets.sources.links import Links
from dalisuite.datasets.sources.selection import comparable
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError

_BATCH_BYTES = 4 * 2**20


@dataclass(frozen=True)
class _Plan:
    file: Place
    copy: IO[bytes] | None
    """Of a compressed file, in which Parquet's many seeks would each start from the top."""
    names: list[str]
    image: str
    label: str | None
    group: str | None
    unlabelled: InputError | None
    conditions: dict[str, set[str]]
    declared: dict[str, list[str]]
    """The class names of each column that has them."""
    rows: int
    batch_rows: int


def open_parquet(file: Place, spec: DatasetSpec) -> list[Source]:
    copy = on_disk(file) if archive_of(file) or is_compressed(file) else None
    with _opened(file, copy) as table:
        plan = _plan(table, spec, file, copy)
    links = Links(file, spec)

    def source_where(more: columns.Conditions) -> Source:
        kept = {plan.names[index]: values for index, values in more.items()}
        part = replace(plan, conditions=plan.conditions | kept)

        def files() -> Iterator[Place | str]:
            yield file
            for _, row in _rows(part, plan.image) if _may_link(plan, links) else ():
                data, path = _cell(row[plan.image])
                yield from () if data else (links.spelled(path, one) for one in links.find(path))

        classes = plan.declared.get(plan.label or "")
        return Source(
            str(file),
            lambda: _samples(part, links, spec),
            files,
            lambda: plan.rows,
            classes,
            unlabelled=plan.unlabelled,
        )

    def values_of(index: int) -> Iterator[object]:
        name = plan.names[index]
        return (
            _named(row, name, plan) if name in plan.declared else row[name]
            for _, row in _rows(plan, name)
        )

    splits = {
        index: name
        for index, name in enumerate(plan.names)
        if columns.names_splits(name) and name != plan.label
    }
    return columns.divided(source_where, splits, values_of, spec)


@contextmanager
def _opened(file: Place, copy: IO[bytes] | None) -> Iterator[pq.ParquetFile]:
    place = Path(copy.name) if copy else file
    with place.open("rb") as stream:
        stream.seek(max(size(place) - 4, 0))
        if stream.read(4) != b"PAR1":
            raise InputError(f"{file} is cut off: it has no Parquet footer; download it again")
        try:
            yield pq.ParquetFile(
                stream, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
            )
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            cause = str(error).strip()
            raise InputError(f"{file} is damaged ({cause}); download it again") from None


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


def _plan(table: pq.ParquetFile, spec: DatasetSpec, file: Place, copy: IO[bytes] | None) -> _Plan:
    schema = table.schema_arrow
    names, declared, everything = schema.names, _declared(schema), range(len(schema))
    blobs = [index for index in everything if _holds_bytes(schema.types[index])]
    paths = [index for index in everything if names_images(names[index])]
    image = columns.image_column(names, blobs or paths, spec, file)
    others = [index for index in everything if index != image]
    likely = [index for index in others if names[index] in declared or names_labels(names[index])]
    others = [index for index in others if not columns.names_splits(names[index])]
    label, unlabelled = columns.label_column(names, likely or others, spec, file)
    conditions = columns.conditions(names, spec, file)
    group = columns.group_column(names, spec, file)

    groups = [table.metadata.row_group(index) for index in range(table.num_row_groups)]
    row_bytes = max([1, *(group.total_byte_size // max(group.num_rows, 1) for group in groups)])
    if row_bytes > MAX_RECORD_BYTES or sum(g.total_byte_size for g in groups) > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{file} unpacks past the limit of {MAX_RECORD_BYTES >> 20} MiB a row or "
            f"{MAX_UNPACKED_BYTES >> 30} GiB a file; write smaller ones"
        )
    return _Plan(
        file,
        copy,
        names,
        names[image],
        None if label is None else names[label],
        None if group is None else names[group],
        unlabelled,
        {names[index]: values for index, values in conditions.items()},
        declared,
        table.metadata.num_rows,
        batch_rows=min(max(_BATCH_BYTES // row_bytes, 1), 64),
    )


def _may_link(plan: _Plan, links: Links) -> bool:
    """Whether any row's path exists. This spares the fingerprint a read of embedded images.

    Column statistics could tell too, but PyArrow aborts the process on damaged ones.
    """
    with _opened(plan.file, plan.copy) as table:
        kind = table.schema_arrow.field(plan.image).type
        if not pa.types.is_struct(kind):
            return not _holds_bytes(kind)
        for batch in table.iter_batches(columns=[f"{plan.image}.path"], use_threads=False):
            for row in batch.to_pylist():
                if links.find(_cell(row.get(plan.image))[1]):
                    return True
    return False


def _rows(plan: _Plan, *wanted: str | None) -> Iterator[tuple[int, dict[str, Any]]]:
    needed, number = list({*filter(None, wanted), *plan.conditions}), 0
    with _opened(plan.file, plan.copy) as table:
        for batch in table.iter_batches(plan.batch_rows, columns=needed, use_threads=False):
            for row in batch.to_pylist():
                number += 1
                if all(_keeps(row, column, plan) for column in plan.conditions):
                    yield number, dict.fromkeys(needed) | row
    if number != plan.rows:
        raise InputError(f"{plan.file} is damaged: rows are missing from it; download it again")


def _samples(plan: _Plan, links: Links, spec: DatasetSpec) -> Samples:
    for number, row in _rows(plan, plan.image, plan.label, plan.group):
        data, written = _cell(row[plan.image])
        path, image = (links.shown(written), data) if data else links.follow(written)
        origin = f"{plan.file.name} row {number}: {path}".removesuffix(": ")
        label = _named(row, plan.label or "", plan)
        group = columns.group_in(plan.group, row[plan.group], spec) if plan.group else None
        yield Sample(origin, label, image, written="" if data else written, group=group)


def _named(row: dict[str, Any], column: str, plan: _Plan) -> str | BadSample:
    return declared_name(row.get(column), plan.declared.get(column))


def _keeps(row: dict[str, Any], column: str, plan: _Plan) -> bool:
    spellings = (row.get(column), _named(row, column, plan))
    return any(comparable(value) in plan.conditions[column] for value in spellings)


def _cell(cell: Any) -> tuple[bytes, str]:
    data, path = (cell.get("bytes"), cell.get("path")) if isinstance(cell, dict) else (cell, cell)
    return data if isinstance(data, bytes) else b"", path if isinstance(path, str) else ""
