"""The commands, and what they print. Each imports what it needs when it runs."""

import atexit
import gc
import importlib
import os
import sys

from dalisuite.cli.parser import run_command
from dalisuite.errors import reported

# In the order of the help.
_MODULES = "running judging logs compare trials nightly init data models inside machine"


def main() -> None:
    # Snakemake's imports and a long history make many objects that live on, and each collection
    # would visit them all.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for module in _MODULES.split():
        importlib.import_module(f"dalisuite.cli.{module}")
    try:
        with reported():
            raise SystemExit(run_command(sys.argv[1:]))
    except BrokenPipeError:  # as in `dalisuite logs DIR | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(141) from None
