"""The command line. A command is a subparser, and a function that returns the exit code."""

import argparse
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from daliaudit import __version__, hooks, terminal
from daliaudit.evidence import Evidence, EvidenceError, Failure, Pipeline
from daliaudit.findings import KINDS, Finding
from daliaudit.judging import early_faults, judge
from daliaudit.launching import launch
from daliaudit.profiling import table
from daliaudit.profiling.report import read_profile


class UsageError(Exception):
    """The command cannot be carried out as it was typed."""


def main(words: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(words)
    try:
        return options.function(options)
    except (UsageError, EvidenceError, OSError) as error:
        print(f"daliaudit: {error}", file=sys.stderr)
        return 2


def _parser() -> argparse.ArgumentParser:
    about = "Check what a program's DALI pipelines really deliver, with or without a GPU."
    parser = argparse.ArgumentParser(prog="daliaudit", description=about)
    parser.add_argument("--version", action="version", version=f"daliaudit {__version__}")
    commands = parser.add_subparsers(required=True, metavar="{run,profile,report}")

    run = commands.add_parser("run", help="run a command, and print the findings")
    _add_judging(run)
    run.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the evidence there")
    run.add_argument("command", nargs=argparse.REMAINDER, help="such as: python train.py")
    run.set_defaults(function=_run)

    profile = commands.add_parser("profile", help="run a command, and say what its input costs")
    profile.add_argument("--json", type=json_file, metavar="FILE", help="write the figures there")
    profile.add_argument("command", nargs=argparse.REMAINDER, help="such as: python train.py")
    profile.set_defaults(function=_profile)

    report = commands.add_parser("report", help="judge the evidence that `run --keep` left")
    _add_judging(report)
    report.add_argument("folder", type=Path)
    report.set_defaults(function=_report)
    return parser


def _add_judging(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--accept",
        action="append",
        default=[],
        choices=KINDS,
        metavar="KIND",
        help=f"make these faults warnings: {', '.join(KINDS)}",
    )
    parser.add_argument("--json", type=json_file, metavar="FILE", help="write the findings there")


def json_file(word: str) -> Path:
    """Checked before the program runs, which may take hours."""
    file = Path(word)
    if file.is_dir() or not os.access(file.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write the file {word}")
    return file


def write_json(file: Path, content: Any) -> None:
    """It appears whole or not at all, unless it is a stream such as /dev/stdout."""
    text = json.dumps(content, indent=2) + "\n"
    if file.is_symlink() or (file.exists() and not file.is_file()):
        file.write_text(text)
        return
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    draft.write_text(text)
    draft.replace(file)


def command_of(words: list[str]) -> list[str]:
    command = words[1:] if words[:1] == ["--"] else words
    if not command:
        raise UsageError("name a command to run, as in: daliaudit run python train.py")
    if not shutil.which(command[0]):
        hint = f"; try: python {command[0]}" if command[0].endswith(".py") else ""
        raise UsageError(f"there is no command {command[0]!r}{hint}")
    return command


def _run(options: argparse.Namespace) -> int:
    command = command_of(options.command)
    if options.keep:  # each run has a folder of its own in there, so that nodes can share it
        options.keep.mkdir(parents=True, exist_ok=True)
    folder = tempfile.mkdtemp(prefix="daliaudit-", dir=options.keep)
    try:
        early = _EarlyFaults(Evidence(folder), options.accept)
        code = launch(command, hooks.variables(folder), early.show_new)
        verdict = _conclude(Evidence(folder), options)
    finally:
        if not options.keep:
            shutil.rmtree(folder, ignore_errors=True)
    return code or verdict


class _EarlyFaults:
    def __init__(self, evidence: Evidence, accept: list[str]) -> None:
        self._evidence, self._accept = evidence, accept
        self._shown: set[tuple[str, str, int]] = set()

    def show_new(self) -> None:
        if not any(isinstance(record, Pipeline | Finding) for record in self._evidence.update()):
            return
        for finding in early_faults(self._evidence, self._accept):
            if (key := (finding.kind, finding.file, finding.line)) not in self._shown:
                self._shown.add(key)
                print(terminal.describe(finding, terminal.has_colours()), file=sys.stderr)


def _profile(options: argparse.Namespace) -> int:
    command = command_of(options.command)
    with tempfile.TemporaryDirectory(prefix="daliaudit-", ignore_cleanup_errors=True) as folder:
        code = launch(command, hooks.variables(folder, [hooks.STAND_IN, "daliaudit.profiling"]))
        profile, failures = read_profile(folder), Evidence(folder).of_kind(Failure)
    print("\n" + table.show(profile), file=sys.stderr)
    if options.json:
        write_json(options.json, profile.as_json())
    return code or (0 if profile.is_complete and not failures else 2)


def _report(options: argparse.Namespace) -> int:
    if not options.folder.is_dir():
        raise UsageError(f"{options.folder} is no folder; name the one given to `run --keep`")
    return _conclude(Evidence(options.folder), options)


def _conclude(evidence: Evidence, options: argparse.Namespace) -> int:
    report = judge(evidence, options.accept)
    print("\n" + terminal.summary(report, terminal.has_colours()), file=sys.stderr)
    if options.json:
        write_json(options.json, report.as_json())
    if report.faults:
        return 1
    return 2 if report.has_failed or not report.pipelines else 0
