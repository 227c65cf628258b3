"""TFRecord files of `tf.train.Example`, read without TensorFlow."""

import functools
import itertools
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from dalisuite.datasets.limits import MAX_RECORD_BYTES
from dalisuite.datasets.places import Place, check_unpacked_size, unpacked
from dalisuite.datasets.samples import BadSample, Source
from dalisuite.datasets.sources.features import Features, Records, open_records
from dalisuite.datasets.spec import DatasetSpec
from dalisuite.errors import InputError
from dalisuite.formats import framing


def open_tfrecord(file: Place, spec: DatasetSpec) -> list[Source]:
    return open_records(file, lambda: _records(file), spec)


@functools.cache
def _example() -> Any:
    """The message class of `tf.train.Example`. On the wire, its map is a list of entries."""
    kind: Any = descriptor_pb2.FieldDescriptorProto
    one, many = kind.LABEL_OPTIONAL, kind.LABEL_REPEATED
    messages = {
        "Bytes": [("value", many, kind.TYPE_BYTES)],
        "Floats": [("value", many, kind.TYPE_FLOAT)],
        "Ints": [("value", many, kind.TYPE_INT64)],
        "Feature": [("bytes", one, "Bytes"), ("floats", one, "Floats"), ("ints", one, "Ints")],
        "Entry": [("key", one, kind.TYPE_BYTES), ("value", one, "Feature")],
        "Features": [("feature", many, "Entry")],
        "Example": [("features", one, "Features")],
    }
    file = descriptor_pb2.FileDescriptorProto(name="example.proto")
    for message, fields in messages.items():
        add = file.message_type.add(name=message).field.add
        for number, (name, label, of) in enumerate(fields, 1):
            typed = {"type_name": of} if isinstance(of, str) else {"type": of}
            add(name=name, number=number, label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def _records(file: Place) -> Records:
    total = 0
    with unpacked(file) as stream:
        for number in itertools.count(1):
            if not (header := stream.read(framing.HEADER_BYTES)):
                return
            cut = f"{file} is cut off in record {number}; download or copy it again"
            if len(header) < framing.HEADER_BYTES:
                raise InputError(cut)
            if (length := framing.stated_length(header)) is None:
                raise InputError(f"{file} is damaged at record {number}; download or copy it again")
            if length > MAX_RECORD_BYTES:
                raise InputError(
                    f"{file} record {number} is past the limit of {MAX_RECORD_BYTES >> 20} MiB; "
                    "write smaller ones"
                )
            check_unpacked_size(file, total := total + length)
            data, checksum = stream.read(length), stream.read(framing.CHECKSUM_BYTES)
            if len(checksum) < framing.CHECKSUM_BYTES:
                raise InputError(cut)
            sound = checksum == framing.checksum(data)
            yield f"record {number}", _parse(data) if sound else BadSample("fails its checksum")


def _parse(data: bytes) -> Features | BadSample:
    try:
        entries = _example().FromString(data).features.feature
    except DecodeError:
        return BadSample("is not a tf.train.Example")
    return {
        entry.key.decode(errors="replace"): list(
            entry.value.bytes.value or entry.value.ints.value or entry.value.floats.value
        )
        for entry in entries
    } or BadSample("is not a tf.train.Example")
