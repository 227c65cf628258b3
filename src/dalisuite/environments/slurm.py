"""What a job asks Slurm: where its nodes are, and when it will be ended."""

import atexit
import os
import re
import select
import signal
import threading
from pathlib import Path

from dalisuite.common.files import write_text
from dalisuite.environments.machine import capture

_NOTICE_S = 300


def is_cluster_job() -> bool:
    """Whether Snakemake submitted this. Not so where a user runs it all inside one allocation."""
    return os.getenv("DALISUITE_CLUSTER_JOB") == "1"


def is_submitted_job() -> bool:
    return is_cluster_job() and "SLURM_JOB_ID" in os.environ


def node_addresses() -> list[str]:
    """The names or addresses by which Slurm reaches the nodes of this job."""
    nodes = _ask("squeue", f"--jobs={os.environ['SLURM_JOB_ID']}", "--format=%N")
    return _ask("sinfo", "--Node", f"--nodes={nodes}", "--format=%o").split() if nodes else []


def give_notice_of_the_end() -> None:
    """Tell training jobs to save and stop: near the time limit, and when Slurm sends SIGTERM.

    The notice is a file, since any other signal would end the programs around the job.
    """
    job = os.getenv("SLURM_JOB_ID")
    if not job:
        return
    notice = Path(f"resources/notices/{job}-{os.getpid()}").absolute()
    os.environ["APPTAINERENV_DALISUITE_NOTICE"] = str(notice)
    atexit.register(notice.unlink, missing_ok=True)
    # Slurm may signal its task alone. That is Snakemake, whose handler passes nothing on.
    signals, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writer)

    def wait() -> None:
        while (left := _seconds_until_notice(job)) > 0:  # a limit can be raised
            if select.select([signals], [], [], left)[0] and signal.SIGTERM in os.read(signals, 99):
                break
        write_text(notice, "")

    threading.Thread(target=wait, daemon=True).start()


def _seconds_until_notice(job: str) -> float:
    """Or until it is time to ask again, if the job has no limit or Slurm does not say."""
    left, _, limit = _ask("squeue", f"--jobs={job}", "--format=%L %l").partition(" ")
    left_s, limit_s = seconds(left), seconds(limit)
    return 3600 if left_s is None or limit_s is None else left_s - min(_NOTICE_S, limit_s / 4)


def seconds(duration: str) -> int | None:
    """Of `[[DAYS-]HOURS:]MINUTES:SECONDS`, as squeue prints it."""
    if not re.fullmatch(r"((\d+-)?\d+:)?\d+:\d+", duration):
        return None
    parts = reversed(re.split("[-:]", duration))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))


def _ask(*command: str) -> str:
    try:
        return capture([*command, "--all", "--noheader"]).stdout.strip()
    except FileNotFoundError:
        return ""
