"""The one kind of error that reaches users as a message and not as a traceback."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input or usage. The message names the thing, the cause and the next step."""


@contextmanager
def reported() -> Iterator[None]:
    """In a command, turn bad input and refusals by the system into one message and exit 2."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (InputError, OSError) as error:
        print(f"dalisuite: {error}", file=sys.stderr)
        raise SystemExit(2) from None
