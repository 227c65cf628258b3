"""The command `nightly`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from dalisuite.cli.inside import Rest
from dalisuite.common.text import printable, suggestion
from dalisuite.errors import InputError

if TYPE_CHECKING:
    from dalisuite.history.nights import History


def nightly(arguments: Rest = None) -> None:
    """Train every run anew, and judge it by earlier nights. Exit 1 on a failure or a regression."""
    given, rest = _parser().parse_known_args(arguments or [])
    from dalisuite.history import nights, outputs, summary, tonight
    from dalisuite.history.series import judge_history
    from dalisuite.results import exports
    from dalisuite.workflow import launch

    request = launch.parse(rest)
    if targets := sorted(map(str, request.options.targets)):
        raise InputError(
            f"nightly takes no target, such as {targets[0]!r}; choose experiments with "
            "--config 'select=[NAME]'"
        )
    folder = given.history or request.folder / "history"
    history = nights.read_history(folder)  # so that a damaged file costs no night of training
    if given.accept is not None:
        _accept(folder, history, given.accept, request.only_looks)
        night = history.nights[-1]
    elif request.only_looks:
        print(f"Would add a night to the {len(history.nights)} in {folder}, after these jobs:")
        raise SystemExit(tonight.show_jobs(request))
    else:
        nights.require_writable(folder)
        night = tonight.train(request)
        print(f"Night: {nights.write_night(folder, night)}")
    if request.only_looks:
        return
    series = judge_history(nights.read_history(folder))
    verdict = summary.summarise(series, night)
    outputs.write_outputs(request.folder, series, verdict)
    print(f"History: {request.folder / outputs.PAGE}\n\n{summary.terminal(verdict)}", flush=True)
    for path, render in ((given.junit, summary.junit), (given.markdown, summary.markdown)):
        if path:
            exports.write(path, render(verdict))
    raise SystemExit(0 if verdict.passed or given.accept is not None else 1)


def _parser() -> argparse.ArgumentParser:
    more = "Other options go to Snakemake, such as --configfile, --config, --directory, -j and -n."
    usage = "dalisuite nightly [--history DIR] [OPTIONS]"
    parser = argparse.ArgumentParser("dalisuite", usage, nightly.__doc__, more, allow_abbrev=False)
    add = parser.add_argument
    add("--history", type=Path, metavar="DIR", help="default: history/ in the working folder")
    add("--junit", type=Path, metavar="FILE", help="write JUnit XML to this file")
    add("--markdown", type=Path, metavar="FILE", help="write a summary to this file")
    accept = "train nothing, and make these regressions the baseline; default: all that stand"
    add("--accept", nargs="*", metavar="EXPERIMENT", help=accept)
    return parser


def _accept(folder: Path, history: History, names: list[str], only_looks: bool) -> None:
    from dalisuite.history.nights import Acceptance, write_acceptance
    from dalisuite.history.series import judge_history, unaccepted
    from dalisuite.history.summary import machine_name

    red = unaccepted(judge_history(history))
    if not red:
        raise InputError(
            f"{folder} holds no regression to accept; a run that fails a gate has to be mended"
        )
    known = sorted({series.experiment for series, _ in red})
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"{unknown[0]!r} has no regression; {suggestion(unknown[0], known)}")
    chosen = [(series, entry) for series, entry in red if series.experiment in (names or known)]
    if not only_looks:
        write_acceptance(folder, [Acceptance(e.night.name, s.experiment) for s, e in chosen])
    for series, entry in chosen:
        what = f"{series.experiment} on {machine_name(series)}, as it was on {entry.night.date}"
        print("Would accept" if only_looks else "Accepted", printable(what))
