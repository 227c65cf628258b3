"""Read a text file in whichever encoding and with whichever line ends it was saved."""

import codecs
import io
import re
from collections.abc import Iterator

from dalisuite.common.text import encoding_of
from dalisuite.datasets.limits import MAX_TABLE_BYTES
from dalisuite.datasets.places import Place, size, unpacked
from dalisuite.errors import InputError
from dalisuite.formats.findings import warning

_LONGEST_LINE = 2**20


class Text:
    def __init__(self, file: Place, encoding: str | None) -> None:
        """With no `encoding` it is guessed, and `findings` says so unless that is safe."""
        with unpacked(file) as stream:
            data = b"" if size(file) > MAX_TABLE_BYTES else stream.read(MAX_TABLE_BYTES + 1)
        if max(size(file), len(data)) > MAX_TABLE_BYTES:
            raise InputError(
                f"{file} is past the limit of {MAX_TABLE_BYTES >> 30} GiB for a list; split it, "
                "and name the parts with a glob"
            )
        self.file, self.encoding = file, encoding or codecs.lookup(encoding_of(data)).name
        guess = warning("text-encoding", "table", source=str(file), encoding=self.encoding)
        self.findings = [] if encoding or self.encoding.startswith(("utf", "ascii")) else [guess]

    def lines(self) -> Iterator[str]:
        with unpacked(self.file) as stream, io.TextIOWrapper(stream, self.encoding) as text:
            number = 0
            try:
                while line := text.readline(_LONGEST_LINE):
                    number += 1
                    if len(line) == _LONGEST_LINE:
                        raise InputError(
                            f"{self.file} line {number} is past the limit of {_LONGEST_LINE:,} "
                            "characters; a list has one image per line"
                        )
                    # Joined files have a byte-order mark inside, and DOS files end in Ctrl-Z.
                    yield line.lstrip("\ufeff").rstrip("\n\x1a") + "\n"
            except UnicodeError:
                raise InputError(
                    f"{self.file} is cut off or not all {self.encoding}, somewhere after line "
                    f"{number}; save it again as UTF-8, or name its `text_encoding`"
                ) from None


def decoded(start: bytes) -> str | None:
    """The first bytes of a file, decoded, unless they are binary."""
    text = start.decode(encoding_of(start), "replace")
    return text if len(re.findall("[\0-\x08\x0e-\x19]", text)) <= len(text) / 50 else None
