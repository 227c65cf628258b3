"""What happens before the first job starts, and after a job has failed."""

import contextlib
import re
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from dalisuite.common.files import replacing
from dalisuite.errors import InputError, reported
from dalisuite.formats import runs
from dalisuite.formats.plans import write_plan
from dalisuite.plan.origin import write_origin
from dalisuite.results import tables
from dalisuite.results.gates import Verdict, judge
from dalisuite.runtime import apptainer, slurm
from dalisuite.workflow import inputs, internals, placement
from dalisuite.workflow.context import RESULTS, Context

NO_TOUCH = (
    "--touch cannot make a run current, since content decides and file times do not; "
    "run without it, and all that is still current is kept"
)
RUN_FILE = re.compile(r"results/runs/([^/]+)/seed-(\d+)/run\.json")


def on_start(context: Context) -> None:
    planned = internals.jobs_to_run(context.workflow)
    training = {job: match for job in planned if (match := RUN_FILE.fullmatch(job.output))}
    with reported():
        if internals.only_touches(context.workflow):
            raise InputError(NO_TOUCH)
        if training and not internals.uses_containers(context.workflow):
            raise InputError(
                "training runs only inside its image; give snakemake --use-singularity"
            )
    for name in sorted({match[1] for match in training.values()}):
        if why := placement.why_on_cpu(context, name):
            print(why, file=sys.stderr)
    for job, match in training.items():
        verdict = context.verdict(match[1], int(match[2]))
        _mark(verdict)
        _hand_over(Path(job.output).parent, again=job.is_forced_by_user or verdict.is_faulty)
    if {job.output for job in training} & set(inputs.run_files(context)):
        # Even if Snakemake is killed now, no green verdict outlives the runs behind it.
        for name in ["passed.txt", "report.html", *(f"tables/{t}.tsv" for t in tables.TABLES)]:
            (RESULTS / name).unlink(missing_ok=True)
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, _stop_jobs)
        if not internals.on_cluster(context.workflow):  # it may run inside one allocation
            slurm.give_notice_of_the_end()


def _mark(verdict: Verdict) -> None:
    if verdict.passed:
        (verdict.outcome.folder / runs.FAILED).unlink(missing_ok=True)
    elif verdict.is_current:
        (verdict.outcome.folder / runs.FAILED).touch()


def _hand_over(folder: Path, again: bool) -> None:
    """Leave the job what it needs to choose between keeping a finished run and training."""
    if (folder / runs.RECORD).exists() and not (folder / runs.RECORD_COPY).exists():
        with replacing(folder / runs.RECORD_COPY) as scratch:
            shutil.copyfile(folder / runs.RECORD, scratch)
    if again and any(map(runs.has_finished, (folder, runs.previous_folder(folder)))):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / runs.AGAIN).touch()
    else:
        (folder / runs.AGAIN).unlink(missing_ok=True)


def _stop_jobs(*_: Any) -> None:
    """Left alone, Snakemake waits for its jobs to end. They continue from their checkpoints."""
    import psutil

    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process.kill()
    raise KeyboardInterrupt


def on_error(context: Context) -> None:
    """A failed job blocks the result rules, so do their work here."""
    from dalisuite.results.report import write_report

    for job in internals.failed_jobs(context.workflow):
        _explain_silent_failure(job)
    if internals.is_trial(context.workflow):
        return  # the user's own tables stay as they are
    write_plan(RESULTS, context.planner.runs)
    write_origin(context.origin)
    with reported():
        verdicts = [judge(RESULTS, run) for run in context.planner.runs]
    for verdict in verdicts:
        _mark(verdict)
    if not all(verdict.passed for verdict in verdicts):
        (RESULTS / "passed.txt").unlink(missing_ok=True)
    for table in tables.TABLES:
        tables.write_table(RESULTS, table, verdicts)
    write_report(RESULTS, verdicts)


def _explain_silent_failure(job: internals.PlannedJob) -> None:
    if RUN_FILE.fullmatch(job.output):
        has_reason = (Path(job.output).parent / runs.CRASH).exists()
    else:
        has_reason = job.log.exists() and job.log.stat().st_size > 0
    if has_reason:
        return
    reason = "The job was stopped from outside: by a signal, a time limit or a lack of memory.\n"
    if job.container and not job.log.exists():  # the shell inside the container opens the log
        command = [*apptainer.exec_command(job.container), "true"]
        reason = subprocess.run(command, capture_output=True, text=True).stderr or reason
    job.log.parent.mkdir(parents=True, exist_ok=True)
    with open(job.log, "a", encoding="utf-8") as log:
        log.write(reason)
