"""The commands `try` and `bisect`."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from dalisuite.cli.inside import Rest
from dalisuite.errors import InputError

if TYPE_CHECKING:
    from dalisuite.trials.trial import Trial
    from dalisuite.workflow.launch import Request

_MORE = "Other options go to Snakemake, such as --configfile, --config, --directory, -j and -n."


def try_stacks(arguments: Rest = None) -> None:
    """Run on other versions beside the locked ones. Exit 1 unless all are as good."""
    from dalisuite.trials import report, stacks
    from dalisuite.trials.cells import is_same, judge_cell
    from dalisuite.trials.trial import train

    parser = _parser(try_stacks, "try REQUIREMENT... [OPTIONS]")
    parser.add_argument_group(
        "requirements",
        "A bare name means its newest version, and a package named twice is an axis of a grid.",
    )
    words, options, request = _split(parser.parse_known_args(arguments or [])[1])
    if not words:
        raise InputError("try needs a requirement, as in `try jax` or `try optax==0.2.8`")
    axes = stacks.axes_of(words)
    if request.only_looks:
        print("Would try, beside the locked stack:", *map(" ".join, stacks.grid(axes)), sep="\n  ")
        return
    with _trial(request, options) as trial:
        locked, others = stacks.Stack(), []
        for requirements in stacks.grid(axes):
            print(f"Locking {' '.join(requirements)}", file=sys.stderr)
            others.append(stacks.lock(requirements, trial.locked))
        for output in (report.TABLE, report.PAGE):
            output.unlink(missing_ok=True)
        names = trial.experiments(others[0])
        work = [(s, [n for n in names if not is_same(trial, locked, s, n)]) for s in others]
        train(trial, [(locked, names), *work])
        tried = [
            report.Tried(
                stack,
                [judge_cell(trial, locked, stack, name) for name in names],
                trial.changes(locked, stack),
            )
            for stack in (locked, *others)
        ]
        report.write_outputs(tried, axes)
        print(f"\n{report.terminal(tried, axes)}\n")
        if left := [name for name in trial.experiments(locked) if name not in names]:
            print(f"Not run, since their image does not ask for these packages: {', '.join(left)}")
    print(f"Report: {request.folder / report.PAGE}")
    raise SystemExit(0 if report.passed(tried) else 1)


def bisect(arguments: Rest = None) -> None:
    """Find the release of a package that broke a run."""
    from packaging.version import Version

    from dalisuite.runtime.requirements import parse_requirement
    from dalisuite.trials import bisection

    parser = _parser(bisect, "bisect PACKAGE --good V --bad V [--exact] [OPTIONS]")
    parser.add_argument("--good", required=True, type=Version, metavar="V", help="one that passes")
    parser.add_argument("--bad", required=True, type=Version, metavar="V", help="one that does not")
    parser.add_argument("--exact", action="store_true", help="any difference is bad, however small")
    given, rest = parser.parse_known_args(arguments or [])
    words, options, request = _split(rest)
    if len(words) != 1 or (wanted := parse_requirement(words[0])).specifier or wanted.extras:
        raise InputError("bisect needs one package's name, as in `bisect jax --good V --bad V`")
    if given.good == given.bad:
        raise InputError(f"--good and --bad are both {given.good}; give two versions")
    if request.only_looks:
        print(f"Would search the releases of {wanted.name} from {given.good} to {given.bad}")
        return
    with _trial(request, options) as trial:
        raise SystemExit(bisection.bisect(trial, wanted.name, given.good, given.bad, given.exact))


def _parser(command: object, usage: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        "dalisuite", f"dalisuite {usage}", command.__doc__, _MORE, allow_abbrev=False
    )


def _split(arguments: list[str]) -> tuple[list[str], list[str], Request]:
    """The words that name packages, and the options for Snakemake."""
    from dalisuite.workflow import launch

    words = list(itertools.takewhile(lambda word: not word.startswith("-"), arguments))
    options = arguments[len(words) :]
    if not words and "--configfile" in options[:-1]:  # or it takes all that follows for files
        at = options.index("--configfile")
        options[at : at + 2] = ["=".join(options[at : at + 2])]
    request = launch.parse(options)
    later = [word for word in options if word in map(str, request.options.targets)]
    return [*words, *later], [word for word in options if word not in later], request


@contextlib.contextmanager
def _trial(request: Request, options: list[str]) -> Iterator[Trial]:
    from dalisuite.plan.config import resolve
    from dalisuite.plan.planner import Planner
    from dalisuite.runtime.doctor import require_basics
    from dalisuite.runtime.machine import planned
    from dalisuite.runtime.resolver import lock_stacks
    from dalisuite.trials.trial import Trial

    config, gpus, here = resolve(request.user_config), planned(True), Path.cwd()
    require_basics(request.folder, will_run=True)
    request.folder.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(request.folder):
        lock_stacks(Planner(config, *gpus).images.values())
        yield Trial(Planner(config, *gpus), options, here)
