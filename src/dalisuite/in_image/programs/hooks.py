"""What goes into each Python process of a program. Nothing here imports DALI before it does."""

import faulthandler
import json
import os
import re
import subprocess
import sys
import traceback
from pathlib import Path
from typing import Any

from daliaudit import collecting, stand_in
from daliaudit.hooks import around
from daliaudit.profiling import waiting
from dalisuite.formats.runs import cause_of
from dalisuite.in_image.jobs import notes
from dalisuite.in_image.jobs.failures import place_of, words_of
from dalisuite.in_image.jobs.reads import LocalFiles

JOB = "DALISUITE_JOB"
"""Only a job sets it, and `python`, `shell` and `kernel` do not."""
_told: dict[str, Any] = json.loads(os.environ.get(JOB, "{}"))
"""Read at once, since a program may clear its variables."""


def install() -> None:
    """daliaudit's start-up hook calls this."""
    os.environ[stand_in.SWITCH] = "1" if os.environ.get("DALISUITE_STAND_IN") == "1" else "0"
    stand_in.install()
    if _told:
        sys.excepthook = _raised
        faulthandler.enable(os.dup(2))  # a notebook's kernel diverts the original
        if _told["watch"]:
            collecting.install()
            waiting.install()


def note_error(error: BaseException, cell: str = "") -> None:
    """`cell` names the place in a notebook."""
    files = LocalFiles(Path(_told["run"]), Path(_told["working"]), _told["own_folders"])
    frames = traceback.extract_tb(error.__traceback__)
    if cell and (lines := [frame.lineno for frame in frames if "ipykernel_" in frame.filename]):
        cell += f" line {lines[0]}"
    place = ", ".join(filter(None, [cell, place_of(error, files)]))
    notes.add(
        files.run,
        "raised",
        text=": ".join(filter(None, [place, words_of(error)])),
        cause=cause_of(error).value,
        is_of_child=isinstance(error, subprocess.CalledProcessError),
    )


def raise_what_shell_lines_raise() -> None:
    """IPython goes on after a failed `!` line. That suits `!nvidia-smi`, but not `!python`."""
    from IPython import get_ipython

    def raised() -> int:
        return len(notes.of_kind(Path(_told["run"]), "raised"))

    shell: Any = get_ipython()

    @around(shell, "system")
    def system(original: Any, command: str) -> None:
        before = raised()
        original(command)
        code = shell.user_ns.get("_exit_code", 0)
        is_python = re.match(r"\s*(\w+=\S*\s+)*python", command)
        is_piped = " | " in command  # then the exit code is another command's
        if (code and is_python) or ((code or is_piped) and raised() > before):
            raise subprocess.CalledProcessError(code or 1, command)


def _raised(kind: Any, error: BaseException, trace: Any) -> None:
    note_error(error)
    sys.__excepthook__(kind, error, trace)
