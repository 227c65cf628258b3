"""The commands that run the workflow: `run`, `test`, `reference`, `bench` and `docs`."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

from dalisuite.cli.parser import TO_SNAKEMAKE, command
from dalisuite.errors import InputError
from dalisuite.paths import PROJECT

_BENCHMARKS = {f"bench_{name}": name for name in ("loaders", "training", "pretrained")}


@command("run", rest=f"{TO_SNAKEMAKE} --all-output shows its whole log.")
def run(rest: list[str]) -> int:
    """Run the workflow and print the table."""
    from dalisuite.workflow import launch

    return launch.run(launch.parse(rest))


@command("test", rest="Options go to pytest, which also takes --quick, --full or --slow.")
def test(rest: list[str]) -> int:
    """Update the default run, then run pytest."""
    from dalisuite.config.origin import read_origin

    if not (PROJECT / "tests").is_dir():
        raise InputError("the tests come with a checkout; `dalisuite check` judges the runs here")
    last, code = read_origin(PROJECT), 0
    # The results of a user's own config stay as they are.
    folder = PROJECT if last is None or last.is_default else PROJECT / "resources" / "default-run"
    os.environ["DALISUITE_DEFAULT_RUN"] = str(folder)
    if "--quick" not in rest:
        folder.mkdir(exist_ok=True)
        # Red results do not stop pytest, which names each failing row.
        code = subprocess.run([sys.executable, "-m", "dalisuite", "run"], cwd=folder).returncode
    if not any(Path(word.split("::")[0]).exists() for word in rest if word):
        os.chdir(PROJECT)
    # The tests of a file share their runs, so a file stays on one worker.
    pytest = [sys.executable, "-m", "pytest", "--numprocesses=2", "--dist=loadfile"]
    return subprocess.run([*pytest, *rest]).returncode or code


@command("reference", rest=TO_SNAKEMAKE)
def reference(rest: list[str]) -> int:
    """Keep the tables of five seeds in results/reference."""
    from dalisuite.reports.reference import keep_as_reference
    from dalisuite.workflow import launch

    # -j2 trains one run at a time, so that its speed can be compared.
    request = launch.parse(["-j2", *rest], ["seeds=[0,1,2,3,4]"])
    code = launch.run(request)
    if not (code or request.only_looks):
        print(*keep_as_reference(request.folder / "results"), sep="\n")
    return code


@command("bench", rest=f"Name {' or '.join(_BENCHMARKS)} to run just that. {TO_SNAKEMAKE}")
def bench(rest: list[str]) -> int:
    """Measure loaders and training beside the peers."""
    from dalisuite.formats import tables, tsv
    from dalisuite.reports import checking, report, writers
    from dalisuite.workflow import launch

    rules = [rule for rule in _BENCHMARKS if rule in rest] or list(_BENCHMARKS)
    options = [word for word in rest if word not in _BENCHMARKS]
    request = launch.parse([*rules, *options, "--forcerun", *rules])
    code = launch.snakemake(request)
    if code or request.only_looks:
        return code
    results = request.folder / "results"
    for rule in rules:
        rows = tsv.read(tables.table_file(results, _BENCHMARKS[rule]), [])
        print(f"\n{writers.aligned(list(rows[0]), rows)}")
    if (results / "report.html").exists():
        report.write_report(results, checking.judge_plan(results))
    return 0


@command("docs")
def docs() -> None:
    """Run the lessons, and build the manual into results/site/."""
    if not (PROJECT / "docs").is_dir():
        raise InputError("the manual's pages come with a checkout; run `./suite docs` in one")
    sys.path.append(str(PROJECT / "docs"))  # the builder is a tool of the checkout
    runpy.run_module("manual")
