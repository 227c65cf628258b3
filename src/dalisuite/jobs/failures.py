"""An exception in a user's code as one line, with the user's file and line."""

import os
import traceback

from dalisuite.jobs.reads import Reads


def place_of(error: BaseException, reads: Reads) -> str | None:
    """The user's last line in the traceback."""
    lines = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        lines.append((error.filename, error.lineno))
    for file, number in reversed(lines):
        if os.path.isfile(file) and reads.is_local(os.path.abspath(file)):
            return shown(file, number, reads)
    return None


def shown(file: str, line: int | None, reads: Reads) -> str:
    near = os.path.relpath(file, reads.working)
    return f"{file if near.startswith('..') else near} line {line}"


def words_of(error: BaseException) -> str:
    text = " ".join(str(error.msg if isinstance(error, SyntaxError) else error).split())[:600]
    if isinstance(error, ModuleNotFoundError):
        text += "; if it is a package, add it under `images.packages`"
    return f"{type(error).__name__}: {text}".removesuffix(": ")
