"""An exception in a user's code as one line, with the user's file and line."""

import os
import traceback

from dalisuite.in_image.jobs.masking import masked
from dalisuite.in_image.jobs.reads import LocalFiles


def place_of(error: BaseException, files: LocalFiles) -> str | None:
    """The user's last line in the traceback."""
    lines = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        lines.append((error.filename, error.lineno))
    for file, number in reversed(lines):
        if os.path.isfile(file) and files.is_local(os.path.abspath(file)):
            return shown(file, number, files)
    return None


def shown(file: str, line: int | None, files: LocalFiles) -> str:
    near = os.path.relpath(file, files.working)
    return f"{file if near.startswith('..') else near} line {line}"


def words_of(error: BaseException) -> str:
    message = masked(str(error.msg if isinstance(error, SyntaxError) else error))
    text = " ".join(message.split())[:600]
    if isinstance(error, ModuleNotFoundError):
        text += "; if it is a package, add it under `images.packages`"
    return f"{type(error).__name__}: {text}".removesuffix(": ")
