"""On a terminal: keep Snakemake brief, and turn lines `NAME: STEP DONE of TOTAL` into bars."""

import contextlib
import logging
import os
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

_BRIEF_RULES = "all code dataset_config plan report resolve_config survey table verdict".split()
_LINE = re.compile(r"(?P<name>.+: [\w ]+?) (?P<done>[\d,]+) of (?P<total>[\d,]+)")


@contextlib.contextmanager
def bars(is_brief: bool = False) -> Iterator[None]:
    """While it lasts, this process and its jobs write to a terminal of our own."""
    if not (sys.stdout.isatty() and sys.stderr.isatty()):
        yield
        return
    if is_brief:
        logging.getLogger("snakemake.logging").addFilter(_divert)
        os.environ["APPTAINER_QUIET"] = "true"
    ours, theirs = os.openpty()
    with open(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace") as terminal:
        reader = threading.Thread(target=_show, args=(ours, terminal), daemon=True)
        reader.start()
        for descriptor in (1, 2):
            os.dup2(theirs, descriptor)
        os.close(theirs)
        try:
            yield
        finally:
            for stream in (sys.stdout, sys.stderr):
                stream.flush()
                os.dup2(terminal.fileno(), stream.fileno())
            reader.join(timeout=5)


def _divert(record: logging.LogRecord) -> bool:
    """Snakemake makes its handlers as it starts. That of its log file still gets every record."""
    for handler in logging.getLogger(record.name).handlers:
        if handler.name == "DefaultStreamHandler":
            handler.addFilter(_is_shown)
    return True


def _is_shown(record: Any) -> bool:
    event = getattr(record, "event", None)
    if event == "progress":
        print(f"All: jobs {record.done} of {record.total}", flush=True)
    elif event == "job_info" and record.rule_name not in _BRIEF_RULES:
        print(record.rule_name, *record.wildcards.values(), flush=True)
    elif event == "job_error":
        for log in filter(Path.is_file, (Path(name.split(" (")[0]) for name in record.log)):
            end = log.read_text(errors="replace").splitlines()[-15:]
            print("\n  ".join([f"{record.rule_name} failed. {log} ends with:", *end]), flush=True)
    elif getattr(record, "exception", None) != "RuleException":  # a failed job's whole command
        return record.levelno >= logging.ERROR or getattr(record, "is_news", False)
    return False


def _show(descriptor: int, terminal: TextIO) -> None:
    from rich.console import Console
    from rich.text import Text

    from dalisuite.common.progress import Bars

    console = Console(file=terminal, width=os.get_terminal_size(terminal.fileno()).columns or 80)
    display = Bars(console, redirect_stderr=False)
    # Reading fails with EIO once the last writer has gone.
    with display, open(descriptor, errors="replace") as lines, contextlib.suppress(OSError):
        for line in lines:
            if match := _LINE.fullmatch(line.strip()):
                done, total = (int(match[key].replace(",", "")) for key in ("done", "total"))
                bar = display.show(match["name"], done, total)
                if done >= total:
                    display.remove_task(bar)
            else:
                console.print(Text.from_ansi(line.rstrip("\n")), soft_wrap=True)
