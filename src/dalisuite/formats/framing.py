"""The TFRecord framing, which data sets and TensorBoard's event files share.

A record is a header (its length in 8 bytes, and a checksum of those), its data and their checksum.
"""

import google_crc32c

HEADER_BYTES, CHECKSUM_BYTES = 12, 4


def checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


def stated_length(header: bytes) -> int | None:
    """None unless these bytes start with a sound header."""
    sound = header[8:HEADER_BYTES] == checksum(header[:8])
    return int.from_bytes(header[:8], "little") if sound else None
