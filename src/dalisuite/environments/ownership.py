"""Clear a Snakemake lock whose owner is dead."""

import fcntl
import os
from pathlib import Path


def own_working_folder() -> bool:
    """Whether no other run is alive here. Each holds a shared lock, which its death frees."""
    Path(".snakemake/locks").mkdir(parents=True, exist_ok=True)
    descriptor = os.open(".snakemake/owners", os.O_CREAT | os.O_RDWR, 0o666)  # open until exit
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        return False
    except OSError:
        return True  # a file system without locks: only `--unlock` can tell
    for lock in Path(".snakemake/locks").iterdir():
        lock.unlink()
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return True
