"""Snakemake, for one round of a trial. It stops when the command that started it dies."""

import os
import signal
import sys
import threading

from dalisuite.errors import reported
from dalisuite.workflow import launch


def _stop_with_parent() -> None:
    os.read(0, 1)  # the parent holds the other end, and writes nothing
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    with reported():
        sys.exit(launch.snakemake(launch.parse(sys.argv[1:])))
