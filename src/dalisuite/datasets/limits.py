"""The largest input that packing accepts. docs/own-images.md states the same figures.

That of an image's pixels is in `formats.records`, since jobs need it too.
"""

MAX_RECORD_BYTES = 256 * 2**20
"""Of one image file, one record of a source, or one packed record."""

MAX_TABLE_BYTES = 2**30
"""Of one list or table, unpacked."""

MAX_UNPACKED_BYTES = 256 * 2**30
"""Of one archive, array, IDX, TFRecord or Parquet file."""

MAX_DEPTH = 100
"""Of folders within folders."""

MAX_NESTING = 3
"""Of archives within archives."""
