"""What happens before the first job starts, and after a job has failed."""

import re
import shutil
import signal
import sys
import threading
from pathlib import Path
from typing import Any

from dalisuite.checks.judging import Judgement, judge
from dalisuite.common.files import replacing
from dalisuite.config.origin import write_origin
from dalisuite.environments import apptainer, machine, slurm
from dalisuite.errors import InputError, reported
from dalisuite.formats import runs
from dalisuite.formats.plans import write_plan
from dalisuite.formats.tables import TABLES
from dalisuite.reports import tables
from dalisuite.workflow import inputs, internals, placement
from dalisuite.workflow.context import RESULTS, Context

NO_TOUCH = (
    "--touch cannot make a run current, since content decides and file times do not; "
    "run without it, and all that is still current is kept"
)
RUN_FILE = re.compile(r"results/runs/([^/]+)/seed-(\d+)/run\.json")


def on_start(context: Context) -> None:
    internals.expect_plain_params(context.workflow)
    planned = internals.jobs_to_run(context.workflow)
    training = {job: match for job in planned if (match := RUN_FILE.fullmatch(job.output))}
    with reported():
        if context.workflow.touch:
            raise InputError(NO_TOUCH)
        if training and not internals.uses_containers(context.workflow):
            raise InputError(
                "training runs only inside its image; give snakemake --use-singularity"
            )
    for name in sorted({match[1] for match in training.values()}):
        if why := placement.why_on_cpu(context, name):
            print(why, file=sys.stderr)
    for job, match in training.items():
        judgement = context.judgement(match[1], int(match[2]))
        _mark(judgement)
        _hand_over(Path(job.output).parent, again=job.is_forced_by_user or judgement.is_faulty)
    if {job.output for job in training} & set(inputs.run_files(context)):
        # Even if Snakemake is killed now, no green verdict outlives the runs behind it.
        for name in ["passed.txt", "report.html", *(f"tables/{t}.tsv" for t in TABLES)]:
            (RESULTS / name).unlink(missing_ok=True)
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, _stop_jobs)
        if not internals.on_cluster(context.workflow):  # it may run inside one allocation
            slurm.give_notice_of_the_end()


def _mark(judgement: Judgement) -> None:
    if judgement.passed:
        (judgement.evidence.folder / runs.FAILED).unlink(missing_ok=True)
    elif judgement.is_current:
        (judgement.evidence.folder / runs.FAILED).touch()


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
    machine.kill_children()
    raise KeyboardInterrupt


def on_error(context: Context) -> None:
    """A failed job blocks the result rules, so do their work here."""
    from dalisuite.reports.report import write_report

    for job in internals.failed_jobs(context.workflow):
        _explain_silent_failure(job)
    if internals.is_trial(context.workflow):
        return  # the user's own tables stay as they are
    write_plan(RESULTS, context.planner.runs)
    write_origin(context.origin)
    with reported():
        judged = [judge(RESULTS, run) for run in context.planner.runs]
    for judgement in judged:
        _mark(judgement)
    if not all(judgement.passed for judgement in judged):
        (RESULTS / "passed.txt").unlink(missing_ok=True)
    tables.write_tables(RESULTS, judged)
    write_report(RESULTS, judged)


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
        reason = machine.capture(command).stderr or reason
    job.log.parent.mkdir(parents=True, exist_ok=True)
    with open(job.log, "a", encoding="utf-8") as log:
        log.write(reason)
