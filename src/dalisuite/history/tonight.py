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

from dalisuite.errors import InputError
from dalisuite.formats import runs
from dalisuite.history.nights import Night, Result, Score, new_name
from dalisuite.plan.config import resolve
from dalisuite.plan.origin import movable
from dalisuite.plan.place import commit
from dalisuite.plan.planner import Planner
from dalisuite.results import tables, tsv
from dalisuite.results.gates import Verdict, judge
from dalisuite.results.ranking import by_experiment
from dalisuite.results.reasons import Gate, Reason
from dalisuite.runtime.doctor import require_basics
from dalisuite.runtime.machine import planned
from dalisuite.runtime.resolver import lock_stacks
from dalisuite.runtime.variables import is_secret
from dalisuite.workflow import launch

_RESULTS = Path("results")
_KIND = ("backend", "machine.processor", "machine.cores", "machine.accelerator")
# These differ every night, or repeat what other keys say.
_NOT_FACTS = (
    *("made.at", "machine.host", "machine.others_share"),
    *("hashes.settings", "settings.env.", "versions.", "packages.", *_KIND),
)
_SHORTEST_SECRET = 6  # a shorter value, such as 1, would be found in any text
_NOT_TONIGHT = Reason(Gate.MISSING, "no job trained it tonight", ".snakemake/log")


def show_jobs(request: launch.Request) -> int:
    return launch.run(_forcing(request, Planner(resolve(request.user_config), 0)))


def train(request: launch.Request) -> Night:
    at, config, files = datetime.now(UTC), resolve(request.user_config), request.files
    require_basics(request.folder, will_run=True)
    request.folder.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(request.folder):
        planner, unlocked, code = Planner(config, *planned(True)), "", 0
        earlier = {_start(folder) for folder in _folders(planner)} - {None}
        images = planner.images.values()
        try:
            lock_stacks(images)
        except InputError as error:  # such as a broken wheel, which is news of this night
            unlocked = str(error)
    if not unlocked:
        code = launch.run(_forcing(request, planner))
    with contextlib.chdir(request.folder):
        planner = Planner(config, *planned(True))  # the locks and the weights name the runs
        verdicts = [_of_tonight(judge(_RESULTS, run), earlier, unlocked) for run in planner.runs]
        results = [r for own in by_experiment(verdicts).values() for r in _results(planner, own)]
        is_unexplained = code and all(verdict.passed for verdict in verdicts)
        problem = "a job after training failed (see .snakemake/log)" if is_unexplained else ""
        return Night(new_name(at), at, socket.gethostname(), results, (*movable(files),), problem)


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
    return (runs.finished_record(folder) or {}).get("timing", {}).get("started_at")


def _of_tonight(verdict: Verdict, earlier: set[float | None], unlocked: str) -> Verdict:
    """If a job before it failed, a run's folder still holds an earlier night's."""
    if unlocked:
        return replace(verdict, reasons=(Reason(Gate.MISSING, unlocked),), is_current=False)
    if _start(verdict.outcome.folder) not in earlier:
        return verdict
    missing = [r for r in verdict.reasons if r.kind is Gate.MISSING and r.see]
    return replace(verdict, reasons=(*(missing or [_NOT_TONIGHT]),), is_current=False)


def _results(planner: Planner, verdicts: Sequence[Verdict]) -> Iterator[Result]:
    """One for each kind of machine that the experiment's seeds ran on."""
    kinds: dict[tuple[tuple[str, str], ...], list[Verdict]] = {}
    for verdict in sorted(verdicts, key=lambda verdict: not verdict.is_current):
        facts = _facts(planner, verdict)
        kind = tuple((key.removeprefix("machine."), facts[key]) for key in _KIND if key in facts)
        kinds.setdefault(kind or next(iter(kinds), ()), []).append(verdict)
    for kind, group in kinds.items():
        run, facts = group[0].run, _facts(planner, group[0])
        seen = {k.partition(".")[2]: v for k, v in facts.items() if k.startswith("packages.")}
        # The lock speaks for a crashed run too, and so keeps the nights comparable.
        if locked := planner.images[run.settings["framework"]].versions:
            seen = locked | {name: v for name, v in seen.items() if name.startswith("conda.")}
        facts = {key: value for key, value in facts.items() if not key.startswith(_NOT_FACTS)}
        scores = sorted(map(_score, group), key=lambda score: score.seed)
        yield Result(run.experiment, dict(kind), scores, facts, seen)


def _facts(planner: Planner, verdict: Verdict) -> dict[str, str]:
    """A run's provenance. Of one that did not finish tonight, what the plan says of it."""
    run = verdict.run
    if verdict.is_current:
        cells = {row["key"]: row["value"] for row in tables.rows_of("provenance", [verdict])}
        if run.backend == "gpu":  # a program records no GPU of its own
            cells.setdefault("machine.accelerator", planner.place.machine["GPU"])
    else:
        driver = planner.place.machine["driver"]
        known = {
            "hashes": run.hashes,
            "settings": run.settings,
            "variables": planner.variables(run.experiment) | run.settings.get("env", {}),
            "machine": {"driver": None if driver == "none" else driver},  # as on a login node
            "made": {"commit": commit()},
        }
        cells = {k: tsv.cell(v) for name in known for k, v in tables.flattened(name, known[name])}
    return {
        key: value[:12] if key.startswith("hashes.") else re.sub(r"^'(?=\s*[-=+@\"])", "", value)
        for key, value in cells.items()
    }


def _score(verdict: Verdict) -> Score:
    if not verdict.is_current:
        return Score(verdict.run.seed, reason=_without_secrets(verdict.reason))
    outcome, record = verdict.outcome, verdict.outcome.record or {}
    accuracy = outcome.last("test", "accuracy") if verdict.run.has_accuracy else None
    samples, speed = outcome.last("test", "samples"), record["timing"].get("images_per_s")
    return Score(
        verdict.run.seed,
        accuracy if accuracy is not None and 0 <= accuracy <= 1 else None,
        round(samples) if samples and 1 <= samples <= outcome.samples("test") else None,
        round(speed, 3) if speed else None,
        min(1.0, record.get("machine", {}).get("others_share", 0.0)),
        verdict.reason,
    )


def _without_secrets(reason: str) -> str:
    """A crash quotes the program's last words, and a history may be published."""
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST_SECRET and is_secret(name, value):
            reason = reason.replace(value, f"${name}")
    return re.sub(r"://[^/\s]*@", "://", reason)
