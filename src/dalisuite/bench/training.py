"""Time the default experiments and the workflow around them, in a working folder of their own."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from dalisuite.checks.evidence import read_evidence
from dalisuite.common.files import write_text
from dalisuite.config.planner import planner_here
from dalisuite.config.resolving import resolve
from dalisuite.environments import apptainer
from dalisuite.environments.build import make_sandbox
from dalisuite.formats import tsv
from dalisuite.formats.plans import read_plan
from dalisuite.formats.tables import read_table

_WORK = Path("resources/bench/training")

Row = tuple[str, float, float | None]


def measure_training(settings: dict[str, Any], table: Path) -> None:
    _WORK.mkdir(parents=True, exist_ok=True)
    rows = [*_scheduling(), *_nothing_to_do(), *_seeds(), *_image_overhead(settings)]
    judged = [
        (name, round(value, 3), target, target and ("yes" if value <= target else "no"))
        for name, value, target in rows
    ]
    write_text(table, tsv.render(["measure", "value", "target_at_most", "met"], judged))


def _seconds(command: list[str], folder: Path = _WORK, **options: Any) -> float:
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, stdout=sys.stderr, check=True, **options)
    return time.perf_counter() - start


def _run(*arguments: str) -> float:
    return _seconds([sys.executable, "-m", "dalisuite", "run", *arguments])


def _in_turns(
    first: Callable[[], float], second: Callable[[], float], repeats: int
) -> tuple[float, float]:
    pairs = [(first(), second()) for _ in range(repeats)]
    return statistics.median(a for a, _ in pairs), statistics.median(b for _, b in pairs)


def _scheduling() -> Iterator[Row]:
    print("training: the default run, at -j4 and one job after another", flush=True)
    _run("--until", "image", "code", "pack")
    for folder in ("runs", "previous"):
        shutil.rmtree(_WORK / "results" / folder, ignore_errors=True)
    together = _run("-j4")
    in_turn = _run("-j2", "--forcerun", "train_flax", "train_paxml")  # a job takes two threads
    yield "default run at -j4, s", together, None
    yield "default run at -j4 / jobs one after another", together / in_turn, 1


def _nothing_to_do() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as empty:
        Path(empty, "Snakefile").write_text(
            'rule only:\n    output: "done"\n    shell: "touch done"\n'
        )
        Path(empty, "done").touch()
        bare = [sys.executable, "-m", "snakemake", "-j4"]
        ours, theirs = _in_turns(_run, lambda: _seconds(bare, Path(empty)), repeats=7)
    yield "run with nothing to do, s", ours, None
    yield "run with nothing to do / one-rule Snakemake", ours / theirs, 2


def _seeds() -> Iterator[Row]:
    print("training: five seeds of each experiment", flush=True)
    trained = "select=[flax-mlp,flax-mlp-sharded,flax-cnn,paxml-cnn]"  # a script has no meter
    _run("-j2", "--config", "seeds=[0,1,2,3,4]", trained)
    results = _WORK / "results"
    rows, runs = read_table(results, "performance"), read_plan(results).runs

    def median(experiment: str, column: str) -> float:
        values = [row[column] for row in rows if row["experiment"] == experiment]
        return statistics.median(map(float, values))

    mlp = median("flax-mlp", "wall_s")
    flax, paxml = (median(name, "time_to_target_s") for name in ("flax-cnn", "paxml-cnn"))
    yield "flax-mlp wall time, s", mlp, None
    yield "flax-cnn to 0.99, s", flax, None
    yield "paxml-cnn to 0.99, s", paxml, None
    yield "flax-cnn to 0.99 / flax-mlp wall time", flax / mlp, 0.6
    yield "paxml-cnn to 0.99 / flax-cnn to 0.99", paxml / flax, 2.5
    for name in dict.fromkeys(row["experiment"] for row in rows):
        yield f"{name} share waiting for input", median(name, "input_wait_share"), 0.05
        records = [read_evidence(results, run).record for run in runs if run.experiment == name]
        shares = [record.audit_s / (record.timing.train_s or 1) for record in records if record]
        yield f"{name} audit / training time", statistics.median(shares), 0.03


def _image_overhead(settings: dict[str, Any]) -> Iterator[Row]:
    print("training: flax-cnn in its image and outside", flush=True)
    image = Path(settings["images"]["flax"]).resolve()
    planner = planner_here(resolve({}))
    with tempfile.TemporaryDirectory(dir="resources") as scratch:
        folder = Path(scratch, "runs", "flax-cnn", "seed-0")
        job = json.dumps(
            planner.job("flax-cnn", 0, str(_WORK / "results")) | {"folder": str(folder)}
        )
        arguments = [*settings["python"][1:], "-m", "dalisuite.in_image.training", job]
        unpacked = make_sandbox(Path(scratch).absolute(), image)
        inside = [*apptainer.exec_command(image), settings["python"][0], *arguments]
        outside = [str(unpacked / "opt/env/bin/python"), *arguments]
        bare = {"APPTAINER_CONTAINER": "none"}  # lets the job past its own refusal
        bare["CUDA_VISIBLE_DEVICES"] = os.environ.get("APPTAINERENV_CUDA_VISIBLE_DEVICES", "")

        def anew(command: list[str], **options: Any) -> float:
            shutil.rmtree(folder, ignore_errors=True)
            return _seconds(command, Path(), **options)

        ours, theirs = _in_turns(lambda: anew(inside), lambda: anew(outside, env=bare), repeats=3)
    yield "flax-cnn in its image / outside", ours / theirs, 1.1
