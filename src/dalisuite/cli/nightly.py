"""The command `nightly`."""

from pathlib import Path

from dalisuite.cli.judging import FILES
from dalisuite.cli.parser import TO_SNAKEMAKE, argument, command, flag
from dalisuite.errors import InputError


@command(
    "nightly",
    argument("--history", dest="folder", type=Path, metavar="DIR", help="default: history/"),
    *FILES,
    argument(
        "--accept",
        nargs="*",
        metavar="EXPERIMENT",
        help="train nothing, and make these regressions the baseline; default: all that stand",
    ),
    flag("--start", "begin a new baseline, whatever the earlier nights say"),
    rest=TO_SNAKEMAKE,
)
def nightly(
    folder: Path | None,
    junit: Path | None,
    markdown: Path | None,
    accept: list[str] | None,
    start: bool,
    rest: list[str],
) -> int:
    """Train every run anew, and judge it by earlier nights. Exit 1 on a failure or a regression."""
    from dalisuite.history import adding, nights, outputs, summary, tonight
    from dalisuite.history.next_steps import NextSteps
    from dalisuite.history.series import judge_history
    from dalisuite.reports import writers
    from dalisuite.workflow import launch

    request = launch.parse(rest)
    if targets := sorted(map(str, request.options.targets)):
        raise InputError(
            f"nightly takes no target, such as {targets[0]!r}; choose experiments with "
            "--config 'select=[NAME]'"
        )
    steps = NextSteps(request.folder, folder, request.options.config)
    folder = folder or request.folder / "history"
    if accept is not None:
        if start:
            raise InputError("--accept keeps the baseline and --start drops it; give one of them")
        history = adding.accept(folder, accept, request.only_looks)
        if request.only_looks:
            return 0
    elif request.only_looks:
        count = len(nights.read_history(folder).nights)
        print(f"Would add a night to the {count} in {folder}, after these jobs:")
        return tonight.show_jobs(request)
    else:
        adding.claim(request.folder)
        outputs.withdraw(request.folder, junit, markdown)
        history = adding.add_night(request, folder, start)
    series = judge_history(history)
    verdict = summary.verdict_on(series, history.nights[-1], steps)
    outputs.write_outputs(request.folder, history, series, verdict, steps)
    print(f"History: {request.folder / outputs.PAGE}\n\n{writers.terminal(verdict)}", flush=True)
    writers.write_files(verdict, junit, markdown)
    return 0 if verdict.passed or accept is not None else 1
