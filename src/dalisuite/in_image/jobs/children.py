"""Find and end the processes below one, also those that have left its session."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path


def status(pid: int | str) -> list[str]:
    """The fields of `/proc/PID/stat` after the name. There are none once it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    except OSError:
        return []


TICKS_PER_S = os.sysconf("SC_CLK_TCK")
START_TICKS = int(status("self")[19])
"""When the job's first process started. A fork of it inherits the value."""


def is_alive(pid: int) -> bool:
    return status(pid)[:1] not in ([], ["Z"])


def descendants(root: int) -> list[int]:
    """Without the caller."""
    statuses = {int(name): status(name) for name in os.listdir("/proc") if name.isdigit()}
    found = [root]
    for parent in found:
        found += [pid for pid, fields in statuses.items() if fields[1:2] == [str(parent)]]
    return [pid for pid in found[1:] if pid != os.getpid()]


def cpu_seconds() -> float:
    """Of the caller's descendants."""
    ticks = (int(each) for pid in descendants(os.getpid()) for each in status(pid)[11:15])
    return sum(ticks) / TICKS_PER_S


def end_descendants(root: int) -> None:
    """It takes rounds, since they may still be forking. One that the kernel holds is left."""
    for _ in range(100):
        if not (alive := list(filter(is_alive, descendants(root)))):
            return
        for pid in alive:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.02)


def ending(code: int) -> str:
    """An exit code as `subprocess` gives it, in words."""
    if code >= 0:
        return f"ended with code {code}"
    name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    return f"was ended by {name}" + (", as when memory runs out" if name == "SIGKILL" else "")
