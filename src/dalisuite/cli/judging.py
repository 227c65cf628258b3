"""The commands `check` and `compare`."""

from pathlib import Path
from typing import Annotated

import typer

from dalisuite.common.text import printable
from dalisuite.errors import InputError


def check(
    results: Annotated[Path, typer.Argument()] = Path("results"),
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML to this file.")] = None,
    markdown: Annotated[Path | None, typer.Option(help="Write a summary to this file.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a warning too.")] = False,
) -> None:
    """Apply the gates to a results folder. Exit 1 if any fails."""
    from dalisuite.common.files import write_text
    from dalisuite.results import exports, tables
    from dalisuite.results.check import Check, check_results

    if not results.is_dir():
        raise InputError(f"{results} is not a folder; `dalisuite run` makes one")
    try:
        verdict = check_results(results, strict)
    except InputError as error:
        verdict = Check([], [str(error)])
    if verdict.verdicts:
        print(exports.terminal(tables.rows_of("accuracy", verdict.verdicts), results))
    notes = [*(f"warning: {text}" for text in verdict.doubts), *verdict.problems]
    basis = [f"Judged by {verdict.basis}."] if verdict.basis else []
    print(*map(printable, [*notes, *basis]), verdict.headline, sep="\n")
    for path, render in ((junit, exports.junit), (markdown, exports.markdown)):
        if path and path.exists() and not path.is_file():  # such as /dev/stdout
            path.write_text(render(verdict), encoding="utf-8")
        elif path:
            write_text(path.resolve(), render(verdict))
    raise typer.Exit(0 if verdict.passed else 1)


def compare(
    old: Path,
    new: Path,
    only: Annotated[list[str] | None, typer.Option(help="Compare just this experiment.")] = None,
) -> None:
    """Compare two results folders. Exit 1 on a regression or a missing baseline."""
    from dalisuite.results.compare import compare as compare_folders

    comparisons = compare_folders(old, new)
    if unknown := set(only or []) - {each.experiment for each in comparisons}:
        raise InputError(f"neither folder has the experiment {sorted(unknown)[0]!r}")
    comparisons = [each for each in comparisons if not only or each.experiment in only]
    for each in comparisons:
        lines = [*each.lines, *(f"REGRESSION     {text}" for text in each.regressions)]
        print(each.experiment, *(f"  {printable(line)}" for line in lines), sep="\n")
    failed = [each.experiment for each in comparisons if each.regressions]
    if untested := [each.experiment for each in comparisons if each.is_untested]:
        print(
            f"NOT TESTED: {', '.join(untested)}; to train again, use `run --forceall` or `nightly`"
        )
    if failed or not untested:
        print(f"FAIL: {', '.join(failed)}" if failed else "PASS: no regression")
    raise typer.Exit(1 if failed else 0)
