"""Keep the values of secret variables out of all that a job stores or shows."""

import codecs
import functools
import json
import os
import re
from collections.abc import Iterator
from urllib.parse import quote

MASK = "***"
_SHORTEST = 6
"""A value such as `1` or `true` is no secret, and masking it would garble scores."""
_NUMBER = re.compile(r"[-+.\de]+")
_PASSWORD_IN_URL = re.compile(r"://(?:[^/\s:@]*:)?([^/\s]*)@")


@functools.cache
def _secrets() -> list[str]:
    """The forms in which a program may print each, the longest first."""
    unknown = _values("DALISUITE_HIDDEN")  # any of these may be a secret under another name
    unknown = [v for v in unknown if not (_NUMBER.fullmatch(v) or os.path.exists(v))]
    forms = set()
    for value in _values("DALISUITE_SECRETS") + unknown:
        for part in (value, *value.splitlines(), *_PASSWORD_IN_URL.findall(value)):
            quoted = (repr(part), json.dumps(part), json.dumps(part, ensure_ascii=False))
            forms |= {text[1:-1] for text in quoted}
            forms |= {part.strip(), quote(os.fsencode(part), safe="")}
    return sorted((form for form in forms if len(form) >= _SHORTEST), key=len, reverse=True)


def _values(listing: str) -> list[str]:
    return [os.environ.get(name, "") for name in os.environ.get(listing, "").split()]


def masked(text: str) -> str:
    for secret in _secrets():
        text = text.replace(secret, MASK)
    return text


def masked_stream(descriptor: int) -> Iterator[str]:
    """What arrives on a pipe. An end that may be the start of a secret waits for the rest."""
    held, blocks = "", iter(functools.partial(os.read, descriptor, 1 << 16), b"")
    for block in codecs.iterdecode(blocks, "utf-8", "replace"):
        text = masked(held + block)
        starts = (secret[:size] for secret in _secrets() for size in range(len(secret)))
        held = max(filter(text.endswith, starts), key=len, default="")
        yield text.removesuffix(held)
    yield held
