"""The commands `try` and `bisect`."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from dalisuite.cli.inside import Rest
from dalisuite.common.text import printable
from dalisuite.errors import InputError

if TYPE_CHECKING:
    from dalisuite.trials.trial import Trial
    from dalisuite.workflow.launch import Request

_MORE = "Other options go to Snakemake, such as --configfile, --config, --directory, -j and -n."


def try_stacks(arguments: Rest = None) -> None:
    """Run on other versions beside the locked ones. Exit 1 unless all are as good."""
    from dalisuite.plan.config import resolve
    from dalisuite.trials import axes, report, trying

    parser = _parser(try_stacks, "try [REQUIREMENT...] [OPTIONS]")
    parser.add_argument_group(
        "requirements",
        "Each is like jax (its newest version), jax==0.11.2, 'jax<0.12', PATH.whl or "
        "'NAME @ git+URL@REV'. A package, -r, a variable or an image that is given twice is an "
        "axis of a grid.",
    )
    for flags, metavar, meaning in (
        (("-r", "--requirement"), "FILE", "a requirements file, uv.lock or pylock.toml"),
        (("--env",), "NAME=VALUE", "a variable for the jobs"),
        (("--image",), "flax=PATH", "an image of your own, in place of flax or paxml"),
    ):
        parser.add_argument(*flags, action="append", default=[], metavar=metavar, help=meaning)
    given, rest = parser.parse_known_args(arguments or [])
    words, options, request = _split(rest)
    way_back = Path(os.path.relpath(Path.cwd(), request.folder.resolve()))
    words += [f"-r {file}" for file in given.requirement]
    choices = [axes.package(word, way_back) for word in words]
    choices += [axes.image(word, way_back) for word in given.image]
    for variable in map(axes.variable, given.env):
        try:
            resolve({"env": {variable.key: variable.value}})
        except InputError as error:
            raise InputError(f"--env: {error}") from None
        choices.append(variable)
    if not (chosen := axes.axes_of(choices)):
        raise InputError("try needs a requirement, as in `try jax` or `try -r requirements.txt`")
    if request.only_looks:
        stacks = (printable(" ".join(map(str, each))) for each in axes.grid(chosen))
        print("Would try, beside the locked stack:", *stacks, sep="\n  ")
        return
    with _trial(request, options) as trial:
        passed = trying.try_grid(trial, chosen)
    print(f"Report: {request.folder / report.PAGE}")
    raise SystemExit(0 if passed else 1)


def bisect(arguments: Rest = None) -> None:
    """Find the release of a package that broke a run."""
    from packaging.version import Version

    from dalisuite.runtime.requirements import parse_requirement
    from dalisuite.runtime.wishes import normal
    from dalisuite.trials import bisection

    parser = _parser(bisect, "bisect PACKAGE --good V --bad V [--exact] [OPTIONS]")
    parser.add_argument("--good", required=True, type=Version, metavar="V", help="one that passes")
    parser.add_argument("--bad", required=True, type=Version, metavar="V", help="one that does not")
    parser.add_argument("--exact", action="store_true", help="any difference is bad, however small")
    given, rest = parser.parse_known_args(arguments or [])
    words, options, request = _split(rest)
    if len(words) != 1 or str(wanted := parse_requirement(normal(words[0]))) != wanted.name:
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
    if "--configfile" in options[:-1]:  # which would take all that follows for files
        at = options.index("--configfile") + 2
        for word in list(itertools.takewhile(lambda word: not word.startswith("-"), options[at:])):
            if not (word.endswith((".yaml", ".yml", ".json")) and os.path.isfile(word)):
                words.append(options.pop(options.index(word, at)))
    request = launch.parse(options)
    later = [word for word in options if word in map(str, request.options.targets)]
    return [*words, *later], [word for word in options if word not in later], request


@contextlib.contextmanager
def _trial(request: Request, options: list[str]) -> Iterator[Trial]:
    from dalisuite.plan.config import resolve
    from dalisuite.plan.planner import Planner
    from dalisuite.runtime.doctor import require_basics
    from dalisuite.runtime.machine import planned
    from dalisuite.runtime.own_images import take_stock
    from dalisuite.runtime.resolver import lock_stacks
    from dalisuite.trials.locking import selected_images
    from dalisuite.trials.trial import Trial

    config, gpus, here = resolve(request.user_config), planned(True), Path.cwd()
    require_basics(request.folder, will_run=True)
    request.folder.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(request.folder):
        lock_stacks(Planner(config, *gpus).images.values())
        locked = Planner(config, *gpus)
        for image in selected_images(locked):
            take_stock(image)
        yield Trial(locked, options, here)
