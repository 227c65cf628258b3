"""The one argument parser. A command is a function, whose docstring is its help."""

import argparse
from collections.abc import Callable
from typing import Any, TypeVar

from dalisuite import __version__

Function = TypeVar("Function", bound=Callable[..., int | None])
Argument = tuple[tuple[str, ...], dict[str, Any]]
TO_SNAKEMAKE = "Other options go to Snakemake, such as --configfile, --directory, -j and -n."

_ABOUT = "Run DALI programs for JAX in locked containers, and check that they are right."
_ROOT = argparse.ArgumentParser("dalisuite", description=_ABOUT, allow_abbrev=False)
_ROOT.add_argument("--version", action="version", version=__version__)
_PARSERS = _ROOT.add_subparsers(title="commands", metavar="COMMAND", required=True)
_COMMANDS: dict[str, Callable[[list[str]], int | None]] = {}


def argument(*names: str, **options: Any) -> Argument:
    """As for `add_argument`."""
    return names, options


def flag(name: str, help: str) -> Argument:
    return argument(name, action="store_true", help=help)


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"it must be 1 or more, and is {text}")
    return int(text)


def command(
    name: str, *arguments: Argument, rest: str | None = None, usage: str | None = None
) -> Callable[[Function], Function]:
    """The function takes the arguments by name, and returns its exit code or None.

    With `rest`, which says where they go, it also takes all other words as `rest`.
    """

    def add(function: Function) -> Function:
        parser = _PARSERS.add_parser(
            name,
            usage=usage and f"dalisuite {name} {usage}",
            help=function.__doc__,
            description=function.__doc__,
            epilog=rest,
            allow_abbrev=False,
        )
        for names, options in arguments:
            parser.add_argument(*names, **options)

        def run(words: list[str]) -> int | None:
            if not rest:
                return function(**vars(parser.parse_intermixed_args(words)))
            if not arguments and words != ["--help"]:
                return function(rest=words)  # even `--` and `-h` are another program's
            given, others = parser.parse_known_args(words)
            return function(**vars(given), rest=others)

        _COMMANDS[name] = run
        return function

    return add


def run_command(words: list[str]) -> int | None:
    if not words or words[0] not in _COMMANDS:
        _ROOT.parse_args(words or ["--help"])  # it prints the help, the version or an error
    return _COMMANDS[words[0]](words[1:])
