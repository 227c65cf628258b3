"""The commands `try` and `bisect`."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.version import Version

from dalisuite.cli.parser import TO_SNAKEMAKE, argument, command, flag
from dalisuite.common.text import printable
from dalisuite.errors import InputError

if TYPE_CHECKING:
    from dalisuite.trials.trial import Trial
    from dalisuite.workflow.launch import Request

_REQUIREMENTS = (
    "A requirement is like jax (its newest version), jax==0.11.2, 'jax<0.12', PATH.whl or "
    "'NAME @ git+URL@REV'. A package, -r, a variable or an image that is given twice is an axis "
    "of a grid."
)


@command(
    "try",
    argument(
        "-r",
        "--requirement",
        action="append",
        default=[],
        metavar="FILE",
        help="a requirements file, uv.lock or pylock.toml",
    ),
    argument("--env", action="append", default=[], metavar="NAME=VALUE", help="for the jobs"),
    argument("--image", action="append", default=[], metavar="flax=PATH", help="your own image"),
    usage="[REQUIREMENT...] [OPTIONS]",
    rest=f"{_REQUIREMENTS} {TO_SNAKEMAKE}",
)
def try_stacks(requirement: list[str], env: list[str], image: list[str], rest: list[str]) -> int:
    """Run on other versions beside the locked ones. Exit 1 unless all are as good."""
    from dalisuite.config.resolving import resolve
    from dalisuite.reports import writers
    from dalisuite.trials import axes, presenting, trying

    words, options, request = _split(rest)
    way_back = Path(os.path.relpath(Path.cwd(), request.folder.resolve()))
    words += [f"-r {file}" for file in requirement]
    choices = [axes.package(word, way_back) for word in words]
    choices += [axes.image(word, way_back) for word in image]
    for variable in map(axes.variable, env):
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
        return 0
    with _trial(request, options) as trial:
        verdict = trying.try_grid(trial, chosen)
    print(f"\nReport: {request.folder / presenting.PAGE}\n\n{writers.terminal(verdict)}")
    return 0 if verdict.passed else 1


@command(
    "bisect",
    argument("--good", required=True, type=Version, metavar="V", help="one that passes"),
    argument("--bad", required=True, type=Version, metavar="V", help="one that does not"),
    flag("--exact", "any difference is bad, however small"),
    usage="PACKAGE --good V --bad V [--exact] [OPTIONS]",
    rest=TO_SNAKEMAKE,
)
def bisect(good: Version, bad: Version, exact: bool, rest: list[str]) -> int:
    """Find the release of a package that broke a run."""
    from dalisuite.environments.package_lists import normal
    from dalisuite.environments.requirements import parse_requirement
    from dalisuite.trials import bisection

    words, options, request = _split(rest)
    if len(words) != 1 or str(wanted := parse_requirement(normal(words[0]))) != wanted.name:
        raise InputError("bisect needs one package's name, as in `bisect jax --good V --bad V`")
    if good == bad:
        raise InputError(f"--good and --bad are both {good}; give two versions")
    if request.only_looks:
        print(f"Would search the releases of {wanted.name} from {good} to {bad}")
        return 0
    with _trial(request, options) as trial:
        return bisection.Search(trial, wanted.name, good, exact).towards(bad)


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
    from dalisuite.config.planner import planner_here
    from dalisuite.config.resolving import resolve
    from dalisuite.environments.build import take_stock
    from dalisuite.environments.doctor import require_basics
    from dalisuite.environments.resolver import lock_stacks
    from dalisuite.trials.locking import selected_images
    from dalisuite.trials.trial import Trial

    config, here = resolve(request.user_config), Path.cwd()
    require_basics(request.folder, will_run=True)
    request.folder.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(request.folder):
        lock_stacks(planner_here(config).images.values())
        locked = planner_here(config)
        for image in selected_images(locked):
            take_stock(image)
        yield Trial(locked, options, here)
