"""Clear a Snakemake lock whose owner is dead."""

import fcntl
import os
import shutil
from pathlib import Path


def own_working_folder() -> None:
    """Every live run holds a shared lock on one file, which the kernel frees when it dies."""
    state = Path(".snakemake")
    state.mkdir(exist_ok=True)
    descriptor = os.open(state / "owners", os.O_CREAT | os.O_RDWR, 0o666)  # open until exit
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        pass
    except OSError:
        return  # a file system without locks: only `--unlock` can tell
    else:
        shutil.rmtree(state / "locks", ignore_errors=True)
        (state / "locks").mkdir(exist_ok=True)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
