"""What a job and its program print, with its secrets masked."""

import os
import re
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from threading import Thread
from typing import TextIO

from dalisuite.formats import runs
from dalisuite.in_image.jobs import children
from dalisuite.in_image.jobs.job import Job
from dalisuite.in_image.jobs.masking import masked_stream

_PROGRESS = re.compile(r"^(step \d+ of \d+)\D", re.MULTILINE)
_TAIL = 20_000
_GRACE_S = 2
"""For a child such as `tee` to pass on the last lines."""


class Relay(Thread):
    """A pipe in front of one of the job's streams. The worker writes, and the supervisor reads."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream, self.relayed = stream, 0
        self._reader, self._writer = os.pipe()

    def divert(self) -> None:
        os.dup2(self._writer, self._stream.fileno())
        os.close(self._reader)

    def run(self) -> None:
        os.close(self._writer)
        with open(self._reader):  # once it is closed, a full disk blocks nobody
            for text in masked_stream(self._reader):
                self.relayed += 1
                print(text, end="", file=self._stream, flush=True)


def follow(job: Job, command: list[str], variables: dict[str, str]) -> str | None:
    """How it ended, if not well. Only then does the job's log get the end of its output."""
    print(f"Its output is in {os.path.relpath(job.folder / runs.OUTPUT)}", file=sys.stderr)
    ours, theirs = os.pipe()
    variables = {**variables, "PYTHONFAULTHANDLER": "1"}
    program = subprocess.Popen(
        command, env=variables, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    with ThreadPoolExecutor() as threads:
        storing = threads.submit(_store, job, masked_stream(ours))
        storing.add_done_callback(lambda _: os.close(ours))  # or a full disk would block it
        code = program.wait()
        wait([storing], _GRACE_S)
        children.end_descendants(os.getppid())  # the supervisor has adopted those that it left
    tail = storing.result().strip()
    if code == 0:
        return None
    print(tail, file=sys.stderr)
    last_line = tail.splitlines()[-1:] if code > 0 else []
    return ": ".join([children.ending(code), *last_line])


def _store(job: Job, stream: Iterable[str]) -> str:
    """Gives the end of it."""
    tail, shown = "", None
    with open(job.folder / runs.OUTPUT, "w", encoding="utf-8") as output:
        for text in stream:
            print(text, end="", file=output, flush=True)
            tail = tail[-_TAIL:] + text
            steps = _PROGRESS.findall(tail, len(tail) - len(text) - 100)
            if steps and steps[-1] != shown:
                shown = steps[-1]
                print(f"{job.name}: {shown}", flush=True)
    return tail[-_TAIL:]
