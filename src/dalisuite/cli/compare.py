"""The command `compare`."""

from pathlib import Path

from dalisuite.cli.parser import argument, command


@command(
    "compare",
    argument("old", type=Path),
    argument("new", type=Path),
    argument("--only", action="append", metavar="EXPERIMENT", help="compare just this; may repeat"),
)
def compare(old: Path, new: Path, only: list[str] | None) -> int:
    """Compare two results folders. Exit 1 on a regression or a missing baseline."""
    from dalisuite.reports import writers
    from dalisuite.trials.comparing import compare_folders

    verdict = compare_folders(old, new, only or ())
    print(writers.terminal(verdict))
    return 0 if verdict.passed else 1
