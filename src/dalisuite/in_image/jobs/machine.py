"""What a run records of its machine and its process."""

import os
import resource
import socket
import time
from pathlib import Path
from typing import Any

from dalisuite.common.hardware import driver, processor
from dalisuite.in_image.jobs.children import START_TICKS, TICKS_PER_S


def load() -> tuple[float, float]:
    """Seconds that other programs have spent on our cores, and seconds that those have run."""
    names = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    ticks = [list(map(int, row[1:9])) for row in rows if row[0] in names]
    total = sum(map(sum, ticks)) / TICKS_PER_S
    idle = sum(row[3] + row[4] for row in ticks) / TICKS_PER_S
    return total - idle - sum(os.times()[:4]), total


def machine(load_before: tuple[float, float]) -> dict[str, Any]:
    others, available = (now - then for now, then in zip(load(), load_before, strict=True))
    return {
        "host": socket.gethostname(),
        **processor(),
        "driver": driver(),
        "cores": len(os.sched_getaffinity(0)),
        "others_share": round(max(0.0, others / max(available, 1e-9)), 2),
    }


def process() -> dict[str, float]:
    wall_s = time.clock_gettime(time.CLOCK_BOOTTIME) - START_TICKS / TICKS_PER_S
    peaks = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return {
        "started_at": time.time() - wall_s,
        "wall_s": wall_s,
        "peak_rss_mb": max(usage.ru_maxrss for usage in peaks) / 1024,
    }
