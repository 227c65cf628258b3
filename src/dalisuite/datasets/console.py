"""Results, warnings and progress, with users' names kept as plain text."""

import functools
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from dalisuite.common.text import printable
from dalisuite.errors import InputError

T = TypeVar("T")
_QUIET_SECONDS, _LINE_SECONDS = 1.0, 2.0


def _plain(lines: str) -> str:
    return "\n".join(map(printable, lines.split("\n")))


@contextmanager
def plain_errors() -> Iterator[None]:
    """Messages name users' files, and a name must not steer the terminal."""
    try:
        yield
    except InputError as error:
        raise InputError(_plain(str(error))) from None


def show(text: str) -> None:
    """Print a result. Unlike stderr, stdout fails on a letter that its locale lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def note(message: str) -> None:
    print(_plain(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    note(f"dalisuite: warning: {message}")


def progress(
    items: Iterable[T],
    name: str,
    step: str,
    total: Callable[[], int],
    weigh: Callable[[T], int] | None = None,
) -> Iterator[T]:
    """A bar on a terminal, and in a log lines such as `birds: packed 2000 of 9000`.

    A quick job shows nothing, and so never pays for `total`, which may be an estimate.
    """
    due, done, expected = time.monotonic() + _QUIET_SECONDS, 0, None
    on_terminal = sys.stderr.isatty()
    with (_bar if on_terminal else _lines)(f"{printable(name)}: {step}") as report:
        for item in items:
            done += weigh(item) if weigh else 1
            if time.monotonic() > due:
                expected = max(total() if expected is None else expected, done)
                report(done, expected)
                due = time.monotonic() + (0.1 if on_terminal else _LINE_SECONDS)
            yield item
        if expected is not None:
            report(done, done)


@contextmanager
def _lines(title: str) -> Iterator[Callable[[int, int], object]]:
    yield lambda done, total: note(f"{title} {done} of {total}")


@contextmanager
def _bar(title: str) -> Iterator[Callable[[int, int], object]]:
    from rich.console import Console

    from dalisuite.common.progress import Bars

    with Bars(Console(stderr=True)) as bars:
        yield functools.partial(bars.show, title)
