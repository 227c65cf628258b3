"""Train every selected run anew, and gather what came of it as a night."""

import argparse
import contextlib
import os
import re
import socket
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from dalisuite.checks.judging import Judgement, judge
from dalisuite.config.origin import movable
from dalisuite.config.place import commit
from dalisuite.config.planner import Planner, planner_here
from dalisuite.config.resolving import resolve
from dalisuite.environments.doctor import require_basics
from dalisuite.environments.installers import Unanswered
from dalisuite.environments.resolver import lock_stacks
from dalisuite.environments.variables import is_secret
from dalisuite.errors import InputError
from dalisuite.formats import runs, tsv
from dalisuite.formats.findings import Finding, Level, fault
from dalisuite.history.nights import Night, new_name
from dalisuite.regressions.results import Result
from dalisuite.reports import tables
from dalisuite.reports.measured import results_of
from dalisuite.workflow import launch

_RESULTS = Path("results")
_SHORTEST_SECRET = 6  # a shorter value, such as 1, would be found in any text
_NOT_TONIGHT = fault("failed", "tonight", see=".snakemake/log")


def show_jobs(request: launch.Request) -> int:
    return launch.run(_forcing(request, Planner(resolve(request.user_config), 0)))


def train(request: launch.Request, number: int, is_start: bool) -> Night:
    at, config, files = datetime.now(UTC), resolve(request.user_config), request.files
    is_narrowed = any(word.startswith("select=") for word in request.options.config)
    left_out = config.experiments if is_narrowed else ()
    require_basics(request.folder, will_run=True)
    with contextlib.chdir(request.folder):
        planner, unlocked, code = planner_here(config), "", 0
        earlier = {_start(folder) for folder in _folders(planner)} - {None}
        images = planner.images.values()
        try:
            lock_stacks(images, anew=True)
        except Unanswered:
            raise
        except InputError as error:  # such as a broken wheel, which is news of this night
            unlocked = str(error)
    if not unlocked:
        code = launch.snakemake(_forcing(request, planner))
    with contextlib.chdir(request.folder):
        planner = planner_here(config)  # the locks and the weights name the runs
        judged = [_of_tonight(judge(_RESULTS, run), earlier, unlocked) for run in planner.runs]
        is_unexplained = code and all(each.passed for each in judged)
        findings = (fault("failed", "workflow", see=".snakemake/log"),) if is_unexplained else ()
        results = list(_results(planner, judged))
        return Night(
            name=new_name(at),
            at=at,
            host=socket.gethostname(),
            results=results,
            configfiles=tuple(movable(files)),
            findings=findings,
            number=number,
            is_start=is_start,
            unselected=tuple(name for name in left_out if name not in config.select),
        )


def _forcing(request: launch.Request, planner: Planner) -> launch.Request:
    files = [f"{_RESULTS}/runs/{name}/seed-{seed}/{runs.RECORD}" for name, seed in planner.selected]
    forced = {*(request.options.forcerun or ()), *files}
    return replace(
        request, options=argparse.Namespace(**vars(request.options) | {"forcerun": forced})
    )


def _folders(planner: Planner) -> Iterator[Path]:
    for run in planner.runs:
        yield from (_RESULTS / run.folder, runs.previous_folder(_RESULTS / run.folder))


def _start(folder: Path) -> float | None:
    """It tells one run from another, even where the nodes' clocks are not ours."""
    record = runs.last_record(folder)
    return record.timing.started_at if record else None


def _of_tonight(judged: Judgement, earlier: set[float | None], unlocked: str) -> Judgement:
    """If a job before it failed, a run's folder still holds an earlier night's."""
    if unlocked:
        judged = replace(judged, findings=[fault("stack", text=unlocked)], is_current=False)
    elif _start(judged.evidence.folder) in earlier:
        missing = [f for f in judged.at(Level.FAULT) if f.kind == "missing" and "see" in f.facts]
        judged = replace(judged, findings=missing or [_NOT_TONIGHT], is_current=False)
    return replace(judged, findings=list(map(_without_secrets, judged.findings)))


def _results(planner: Planner, judged: Sequence[Judgement]) -> Iterator[Result]:
    provenance = [
        {"experiment": each.run.experiment, "seed": str(each.run.seed), "key": key, "value": value}
        for each in judged
        for key, value in _from_the_plan(planner, each).items()
    ]
    for name, result in results_of(judged, provenance).items():
        # The lock speaks for a crashed run too, and so keeps the nights comparable.
        locked = planner.image(name).versions
        conda = {key: value for key, value in result.packages.items() if key.startswith("conda.")}
        yield replace(result, packages=locked | conda) if locked else result


def _from_the_plan(planner: Planner, judged: Judgement) -> dict[str, str]:
    """The provenance that a run has not recorded itself."""
    run, machine = judged.run, planner.place.machine
    if judged.is_current:
        has_own_gpu = run.backend == "gpu" and run.keys.is_program
        return {"machine.accelerator": machine["GPU"]} if has_own_gpu else {}
    known = {
        "hashes": run.hashes,
        "settings": run.keys.settings,
        "variables": planner.variables(run.experiment) | (run.keys.env or {}),
        "machine.driver": None if machine["driver"] == "none" else machine["driver"],
        "made.commit": commit(),
    }
    return {k: tsv.cell(v) for name in known for k, v in tables.flattened(name, known[name])}


def _without_secrets(finding: Finding) -> Finding:
    """A crash quotes the program's last words, and a history may be published."""
    if not isinstance(text := finding.facts.get("text"), str):
        return finding
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST_SECRET and is_secret(name, value):
            text = text.replace(value, f"${name}")
    return replace(finding, facts={**finding.facts, "text": re.sub(r"://[^/\s]*@", "://", text)})
