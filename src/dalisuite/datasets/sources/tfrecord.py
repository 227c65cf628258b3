"""TFRecord files of `tf.train.Example`, read without TensorFlow."""

import itertools

from google.protobuf.message import DecodeError

from dalisuite.datasets.limits import MAX_RECORD_BYTES
from dalisuite.datasets.places import Place, check_unpacked_size, unpacked
from dalisuite.datasets.samples import BadSample, Source
from dalisuite.datasets.sources.named_features import open_features
from dalisuite.datasets.sources.tabular import Record, Rows
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError
from dalisuite.formats import framing
from dalisuite.formats.records import message_class

# On the wire, the map of a `tf.train.Example` is a list of entries.
_EXAMPLE = message_class(
    Bytes=["repeated bytes value 1"],
    Floats=["repeated float value 1"],
    Ints=["repeated int64 value 1"],
    Feature=["optional Bytes bytes 1", "optional Floats floats 2", "optional Ints ints 3"],
    Entry=["optional bytes key 1", "optional Feature value 2"],
    Features=["repeated Entry feature 1"],
    Example=["optional Features features 1"],
)


def open_tfrecord(file: Place, spec: DatasetSpec) -> list[Source]:
    return open_features(file, lambda: _records(file), spec)


def _records(file: Place) -> Rows:
    total = 0
    with unpacked(file) as stream:
        for number in itertools.count(1):
            if not (header := stream.read(framing.HEADER_BYTES)):
                return
            if (length := framing.stated_length(header)) is None:
                raise InputError(f"{file} is damaged or cut off at record {number}; get it again")
            if length > MAX_RECORD_BYTES:
                raise InputError(
                    f"{file} record {number} is past the limit of {MAX_RECORD_BYTES >> 20} MiB; "
                    "write smaller ones"
                )
            check_unpacked_size(file, total := total + length)
            data, checksum = stream.read(length), stream.read(framing.CHECKSUM_BYTES)
            if len(checksum) < framing.CHECKSUM_BYTES:
                raise EOFError
            sound = checksum == framing.checksum(data)
            yield f"record {number}", _parse(data) if sound else BadSample("fails its checksum")


def _parse(data: bytes) -> Record | BadSample:
    try:
        entries = _EXAMPLE.FromString(data).features.feature
    except DecodeError:
        return BadSample("is not a tf.train.Example")
    record: Record = {}
    for entry in entries:
        values = entry.value.bytes.value or entry.value.ints.value or entry.value.floats.value
        record[entry.key.decode(errors="replace")] = values[0] if len(values) == 1 else list(values)
    return record or BadSample("is not a tf.train.Example")
