"""Users' text: read it from bytes, and show it without letting it steer a terminal."""

import difflib
import re
from collections.abc import Iterable, Sequence

_LOOK_LIKE_ASCII = "hz utf-7 iso2022_kr iso2022_jp_2 iso2022_jp_2004 iso2022_jp_ext".split()
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def encoding_of(data: bytes) -> str:
    import chardet

    found = chardet.detect(
        data,
        max_bytes=len(data) or 1,  # or it would call a long file ASCII for its start
        exclude_encodings=_LOOK_LIKE_ASCII,
    )
    return found["encoding"] or "utf-8"


def printable(text: str) -> str:
    """Tabs, line ends and terminal escapes, written out as `\\t` and the like."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def some(names: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(printable(name[:200]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    names = list(known)
    typed, folded = name.casefold(), {one.casefold(): one for one in names}
    # Three letters are too few for a ratio to tell a slip, so a start or a swap counts too.
    near = difflib.get_close_matches(typed, folded, n=1, cutoff=0.75) or [
        one
        for one in folded
        if (len(typed) > 2 and one.startswith(typed)) or sorted(one) == sorted(typed)
    ]
    if len(near) == 1:
        return f"did you mean {folded[near[0]]!r}?"
    return f"choose from {some(names, 20)}"
