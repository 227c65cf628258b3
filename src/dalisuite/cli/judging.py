"""The command `check`."""

from pathlib import Path

from dalisuite.cli.parser import argument, command, flag
from dalisuite.errors import InputError

FILES = (
    argument("--junit", type=Path, metavar="FILE", help="write JUnit XML to this file"),
    argument("--markdown", type=Path, metavar="FILE", help="write a summary to this file"),
)


@command(
    "check",
    argument("results", nargs="?", type=Path, default=Path("results")),
    *FILES,
    flag("--strict", "fail on a warning too"),
)
def check(results: Path, junit: Path | None, markdown: Path | None, strict: bool) -> int:
    """Judge a results folder, and run nothing. Exit 1 on a fault."""
    from dalisuite.formats.findings import fault
    from dalisuite.reports import writers
    from dalisuite.reports.checking import check_results
    from dalisuite.reports.verdict import Verdict

    if not results.is_dir():
        raise InputError(f"{results} is not a folder; `dalisuite run` makes one")
    try:
        verdict = check_results(results, strict)
    except InputError as error:  # CI gets its files all the same
        verdict = Verdict("no run could be judged", [], [], [fault("damaged", text=str(error))])
    print(writers.terminal(verdict), flush=True)
    writers.write_files(verdict, junit, markdown)
    return 0 if verdict.passed else 1
