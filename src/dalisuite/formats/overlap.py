"""Duplicates between two sets of images. A model's weights carry digests of those it trained on."""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from dalisuite.formats.findings import Finding, fault, warning
from dalisuite.formats.records import decode_record, open_records, record_key

_FEW_COPIES = 0.01  # they can move an accuracy by this much at most
_KEY, _DIGEST_BYTES = "trained_on", 8
_MOST_DIGESTS = 8_000_000
"""The header of a safetensors file holds 100 MB."""


def copies(
    count: int, held: int, split: str, other: str = "training", flatters: bool = True
) -> Iterator[Finding]:
    """`count` of a split's `held` images are also in another."""
    if count:
        found = fault if flatters and count > _FEW_COPIES * held else warning
        yield found("overlap", "copies", count=count, held=held, split=split, other=other)


def digest(image: Any) -> bytes:
    """Of a record's image file or pixels, whatever its label."""
    data = image if isinstance(image, bytes) else image.tobytes()
    return hashlib.sha256(data).digest()[:_DIGEST_BYTES]


def digests(pack: Path, ids: Iterable[int]) -> Iterator[bytes]:
    with open_records(pack) as records:
        for sample in ids:
            yield digest(decode_record(records.get(record_key(sample)))[0])


def as_metadata(images: Iterable[bytes]) -> dict[str, str]:
    """Digests, for the header of a safetensors file. Of too many, it takes a random part."""
    return {_KEY: base64.b64encode(b"".join(sorted(images)[:_MOST_DIGESTS])).decode()}


def trained_on(weights: Path) -> set[bytes]:
    """The digests in a safetensors file. Published weights and older models have none."""
    from safetensors import safe_open

    with safe_open(weights, "numpy") as stored:
        joined = base64.b64decode((stored.metadata() or {}).get(_KEY, ""))
    return {joined[at : at + _DIGEST_BYTES] for at in range(0, len(joined), _DIGEST_BYTES)}
