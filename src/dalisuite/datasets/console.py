"""Results, warnings and progress, with users' names kept as plain text."""

import functools
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from dalisuite.common.text import printable
from dalisuite.errors import InputError
from dalisuite.formats.findings import Finding, Level
from dalisuite.formats.kinds import KINDS, accepting, sentence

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


def note(message: str) -> None:
    print(_plain(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    note(f"dalisuite: warning: {message}")


def report(findings: Iterable[Finding], accept: Collection[str]) -> None:
    """Print the warnings, and refuse with all faults that are not accepted."""
    refusals = []
    for finding in accepting(findings, accept):
        if finding.level is not Level.FAULT:
            warn(sentence(finding))
        elif KINDS[kind := finding.kind].can_accept:
            way_out = f"If you mean it, set `accept: [{kind}]` (--accept {kind})"
            refusals.append(f"{sentence(finding)}. {way_out}")
        else:
            refusals.append(sentence(finding))
    if refusals:
        raise InputError("\n".join(refusals))


def progress(items: Iterable[T], name: str, step: str, total: Callable[[], int]) -> Iterator[T]:
    """A bar on a terminal, and in a log lines such as `birds: packed 2000 of 9000`.

    A quick job shows nothing, and so never pays for `total`, which may be an estimate.
    """
    due, expected = time.monotonic() + _QUIET_SECONDS, 0
    with _reporter(f"{printable(name)}: {step}") as show:
        for done, item in enumerate(items, 1):
            if time.monotonic() > due:
                expected = max(expected or total(), done)
                show(done, expected)
                due = time.monotonic() + (0.1 if sys.stderr.isatty() else _LINE_SECONDS)
            yield item
        if expected:
            show(done, done)


@contextmanager
def _reporter(title: str) -> Iterator[Callable[[int, int], object]]:
    if not sys.stderr.isatty():
        yield lambda done, total: note(f"{title} {done} of {total}")
        return
    from rich.console import Console

    from dalisuite.common.progress import Bars

    with Bars(Console(stderr=True)) as bars:
        yield functools.partial(bars.show, title)
