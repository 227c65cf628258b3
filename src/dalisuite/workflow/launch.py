"""Start Snakemake on the workflow, and print what came of it."""

import argparse
import contextlib
import json
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from dalisuite.checks.judging import Judgement, judge
from dalisuite.common.files import value_sha256, write_text
from dalisuite.common.text import printable
from dalisuite.config.files import Keys, merged, read_config
from dalisuite.config.origin import COPY_OF, read_origin
from dalisuite.config.planner import planner_here
from dalisuite.config.resolving import resolve
from dalisuite.environments.doctor import require_basics
from dalisuite.environments.machine import THREADS_PER_GPU, cores, visible_gpus
from dalisuite.errors import InputError
from dalisuite.formats.tables import COLUMNS, table_file
from dalisuite.paths import PROJECT
from dalisuite.reports import checking, tables, writers
from dalisuite.workflow import terminal
from dalisuite.workflow.handlers import NO_TOUCH, RUN_FILE

_LOOKING = re.compile(
    r"dryrun|list_.*|lint|(detailed_)?summary|(d3)?dag|(rule|file)graph|unlock|archive"
    r"|containerize|cleanup_(metadata|shadow|containers)|delete_.*|print_compilation"
)


@dataclass(frozen=True)
class Request:
    """A command line, as Snakemake reads it."""

    parser: argparse.ArgumentParser
    options: argparse.Namespace
    shows_all: bool

    @property
    def folder(self) -> Path:
        return Path(self.options.directory or ".")

    @property
    def only_looks(self) -> bool:
        options = vars(self.options)
        makes_report = options["report"] and not options["report_after_run"]
        looks = any(value for name, value in options.items() if _LOOKING.fullmatch(name))
        return bool(looks or makes_report or options["executor"] == "dryrun")

    @property
    def files(self) -> list[Path]:
        return [Path(file).absolute() for file in self.options.configfile or ()]

    @property
    def user_config(self) -> Keys:
        from snakemake.cli import parse_config

        try:
            overrides = parse_config(self.options.config)
        except ValueError as error:
            raise InputError(f"--config: {error}") from None
        return merged([*map(read_config, self.files), overrides])


def parse(arguments: Sequence[str], default_config: Sequence[str] = ()) -> Request:
    """`snakemake --use-singularity -j4 ARGUMENTS`. A user's --config wins over `default_config`."""
    _skip_slurms_report()
    from snakemake.cli import parse_args
    from snakemake_interface_common.exceptions import WorkflowError

    ours = ["--snakefile", str(PROJECT / "Snakefile"), "--use-singularity"]
    try:
        parser, options = parse_args([*ours, *(w for w in arguments if w != "--all-output")])
    except WorkflowError as error:
        raise InputError(str(error)) from None
    # As an argument, this default would win over a profile's `jobs`.
    options.jobs = options.jobs or max(4, min(cores(), THREADS_PER_GPU * len(visible_gpus())))
    options.config = [*default_config, *(options.config or ())]
    if options.executor in (None, "local"):  # the limit's timer would hold up the exit for a second
        options.max_jobs_per_timespan = None
    if options.touch or options.executor == "touch":
        raise InputError(NO_TOUCH)
    asks_for_more = options.verbose or options.printshellcmds or options.debug_dag
    return Request(parser, options, "--all-output" in arguments or asks_for_more)


def _skip_slurms_report() -> None:
    """Snakemake imports every plugin, and Slurm's imports pandas for a report on submitted jobs."""
    if not shutil.which("sbatch"):
        unused: Any = SimpleNamespace(create_efficiency_report=None)
        sys.modules.setdefault("snakemake_executor_plugin_slurm.efficiency_report", unused)


def snakemake(request: Request) -> int:
    from snakemake.cli import args_to_api
    from snakemake.exceptions import print_exception

    require_basics(request.folder, will_run=not request.only_looks)
    options = argparse.Namespace(**vars(request.options))
    bars = terminal.bars(is_brief=not (request.shows_all or request.only_looks))
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(Path.cwd()), bars:
        if request.files:
            # Snakemake reads UTF-8 alone, and cluster jobs must see the config as it is now.
            content = {**merged(map(read_config, request.files)), COPY_OF: request.files}
            text = json.dumps(content, default=str)
            folder = Path(scratch) if request.only_looks else request.folder / "resources/configs"
            options.configfile = [folder / f"{value_sha256(text)[:12]}.json"]
            write_text(options.configfile[0], text)
        try:
            return 0 if args_to_api(options, request.parser) else 1
        except Exception as error:
            print_exception(error)
            return 1


def run(request: Request) -> int:
    """Bring the results up to date, and print the accuracy table."""
    start, reminder = time.time(), _reminder(request)
    print(reminder, end="", file=sys.stderr)
    code = snakemake(request)
    if request.only_looks:
        return code
    results = request.folder / "results"
    if named := _runs_named(request):
        print(f"\n{writers.terminal(checking.verdict_on(named))}")
        return code
    table = table_file(results, "accuracy")
    is_new = table.exists() and table.stat().st_mtime >= start - 1
    if not table.exists() or (code and not is_new):
        return code  # any table is of an earlier run
    judged = checking.judge_plan(results)
    verdict = checking.verdict_on(judged)
    print("" if is_new else "\nThe table of an earlier run:")
    print(*_tables_of_groups(judged), writers.terminal(verdict), sep="\n\n")
    if (results / "report.html").exists():
        print(f"Report: {results / 'report.html'}")
    print(reminder, end="", file=sys.stderr)
    return code or int(is_new and not verdict.passed)


def _tables_of_groups(judged: list[Judgement]) -> Iterator[str]:
    """Of folds and of sweeps. They leave out test accuracy, which must not choose."""
    if families := {each.run.family for each in judged if each.run.keys.fold}:
        rows = [row for row in tables.rows_of("summary", judged) if row["experiment"] in families]
        columns = [name for name in COLUMNS["summary"] if name.startswith("validation")]
        yield writers.aligned(["experiment", *columns], rows)
    if rows := tables.rows_of("sweep", judged):
        by_other = ["metric", "score"] if any(row["metric"] != "accuracy" for row in rows) else []
        yield writers.aligned(["sweep", "rank", "validation_accuracy", *by_other, "settings"], rows)


def _reminder(request: Request) -> str:
    with contextlib.suppress(InputError):
        last = read_origin(request.folder)
        if last and last.files and not request.files:
            return (
                f"This run has no --configfile, and the last one here had {printable(last.name)}. "
                "Its runs are kept: name it again to get its tables back.\n"
            )
    return ""


def _runs_named(request: Request) -> list[Judgement]:
    """The runs whose files are the only targets."""
    targets = sorted(request.options.targets)
    matches = [RUN_FILE.fullmatch(str(target).removeprefix("./")) for target in targets]
    if not (matches and all(matches)):
        return []
    planner = planner_here(resolve(request.user_config))
    named = [(m[1], int(m[2])) for m in matches if m and m[1] in planner.config.experiments]
    with contextlib.chdir(request.folder):
        return [judge(Path("results"), planner.run(*run)) for run in named]
