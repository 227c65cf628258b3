"""Do a job's work in a process that another one watches, so that the job and its children end.

The process that Apptainer started forks the supervisor, and that forks the worker. Whichever of
the first two is killed, the other ends all that is left.
"""

import os
import resource
import signal
import socket
import sys
import time
from contextlib import suppress
from threading import Thread
from typing import NoReturn

from dalisuite.formats import runs
from dalisuite.in_image.jobs import children, opens, output
from dalisuite.in_image.jobs.job import Job

IDLE_LIMIT_S = 1800
_BUSY_SHARE = 0.01
"""Of one core. The threads of a process that only waits take less."""
_SIGNALS = {signal.SIGCHLD, signal.SIGTERM}
_ADOPT_ORPHANS = 36


def become_worker(job: Job) -> None:
    """Only the worker returns. Call it before any thread starts."""
    group, starter = os.getpgrp(), os.environ.get("DALISUITE_STARTER", "0")
    above = list(filter(children.is_alive, [os.getpid(), int(starter)]))
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    if supervisor := _fork():
        _exit(_wait(supervisor, float("inf")))
    os.setpgrp()  # to outlive a kill of the job's group
    streams = [output.Relay(sys.stdout), output.Relay(sys.stderr)]
    ours, theirs = socket.socketpair()
    if worker := _fork():
        theirs.close()
        for descriptor in socket.recv_fds(ours, 1, 1)[1]:
            Thread(target=opens.listen, args=(descriptor, job.local_files)).start()
        _supervise(job, worker, above, streams)
    os.setpgid(0, group)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
    for stream in streams:
        stream.divert()
    with ours, theirs:
        if job.settings.is_program or job.named_files:
            opens.report(theirs, job.local_files)


def _fork() -> int:
    opens.libc.prctl(_ADOPT_ORPHANS, 1, 0, 0, 0)
    return os.fork()


def _supervise(job: Job, worker: int, above: list[int], streams: list[output.Relay]) -> NoReturn:
    for stream in streams:
        stream.start()
    since = looked = time.monotonic()
    code: int | None = None
    progress: list[float] = []
    while code is None and time.monotonic() - since < (job.time_limit or IDLE_LIMIT_S):
        code = _wait(worker, 0.5)
        if not all(map(children.is_alive, above)):
            _exit(1)
        if not job.time_limit and time.monotonic() - looked > IDLE_LIMIT_S / 60:
            looked, latest = time.monotonic(), _progress(job, streams)
            if latest != progress:
                since, progress = looked, latest
    if code is None:
        _fail(job, runs.Cause.TIMEOUT, _why_ended(job))
        _print_stacks(worker)
    elif code < 0:
        _fail(job, runs.Cause.ERROR, f"the job {children.ending(code)}")
    children.end_descendants(os.getpid())
    for stream in streams:
        stream.join(5)
    _exit(code)


def _progress(job: Job, streams: list[output.Relay]) -> list[float]:
    """Figures that change while it prints or computes."""
    stored = [file.stat().st_size for file in job.folder.glob(runs.OUTPUT)]
    computed = children.cpu_seconds() // (_BUSY_SHARE * IDLE_LIMIT_S)
    return [computed, *stored, *(stream.relayed for stream in streams)]


def _why_ended(job: Job) -> str:
    if job.time_limit:
        return f"it passed its `time_limit` of {job.time_limit:g} s"
    return "it neither printed nor computed for half an hour"


def _wait(child: int, seconds: float) -> int | None:
    """Its exit code, if it ends in that time. SIGTERM is passed on: a trainer saves on it."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        arrived = signal.sigtimedwait(_SIGNALS, 0.5)
        if arrived and arrived.si_signo == signal.SIGTERM:
            os.kill(child, signal.SIGTERM)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                return os.waitstatus_to_exitcode(ended[1])
    return None


def _fail(job: Job, cause: runs.Cause, text: str) -> None:
    with suppress(OSError):  # on a full disk too, the children must end
        print(f"{job.name}: {text}", file=sys.stderr, flush=True)
        runs.write_crash(job.folder, cause, text)


def _print_stacks(worker: int) -> None:
    """Python's fault handler does so on SIGABRT. The worker goes last, since it stores them."""
    others = [pid for pid in children.descendants(os.getpid()) if pid != worker]
    for pid in reversed(others):
        _abort(pid)
    if not others or _wait(worker, 5) is None:
        _abort(worker)
        _wait(worker, 5)


def _abort(pid: int) -> None:
    with suppress(OSError):
        resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
        os.kill(pid, signal.SIGABRT)
        time.sleep(0.1)  # or the stacks of two processes would mix


def _exit(code: int | None) -> NoReturn:
    children.end_descendants(os.getpid())
    os._exit(1 if code is None or code < 0 else code)
