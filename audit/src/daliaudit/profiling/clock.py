"""Tell this program's work from that of a busy machine."""

import glob
import os
import time
from contextlib import suppress
from dataclasses import dataclass


@dataclass
class Cost:
    cpu_s: float = 0.0
    other_s: float = 0.0
    """Neither on a core nor in line for one: waiting for a GPU or a disk, or asleep."""
    samples: int = 0

    def us_per_sample(self) -> tuple[float, float]:
        scale = 1e6 / max(1, self.samples)
        return self.cpu_s * scale, self.other_s * scale


class Stopwatch:
    """For the whole process, or for the calling thread."""

    def __init__(self, this_thread: bool = False) -> None:
        self._cpu = time.thread_time if this_thread else time.process_time
        self._files = (
            "/proc/thread-self/schedstat" if this_thread else "/proc/self/task/*/schedstat"
        )
        self._in_line = self._in_line_s()
        self._began, self._cpu_before = time.perf_counter(), self._cpu()

    def stop(self, samples: int) -> Cost:
        cpu_s, seconds = self._cpu() - self._cpu_before, time.perf_counter() - self._began
        in_line = sum(s - self._in_line.get(file, 0.0) for file, s in self._in_line_s().items())
        return Cost(cpu_s, max(0.0, seconds - cpu_s - in_line), samples)

    def _in_line_s(self) -> dict[str, float]:
        """Linux counts how long each thread has waited for a core."""
        waits = {}
        for name in glob.glob(self._files):
            with suppress(OSError), open(name) as file:  # the thread may have ended
                waits[name] = int(file.read().split()[1]) / 1e9
        return waits


class OtherPrograms:
    """What else runs on the cores that this process may use."""

    def __init__(self) -> None:
        self._cores = {f"cpu{number}" for number in os.sched_getaffinity(0)}
        self._began, self._before = time.perf_counter(), self._cpu_s()

    def share_of_cores(self) -> float:
        available = (time.perf_counter() - self._began) * len(self._cores)
        return min(1.0, max(0.0, (self._cpu_s() - self._before) / available))

    def _cpu_s(self) -> float:
        with open("/proc/stat") as file:
            rows = [words for line in file if (words := line.split())[0] in self._cores]
        ticks = sum(int(count) for row in rows for count in row[1:4])  # user, nice and system
        return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()
