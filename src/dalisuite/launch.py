"""Start Snakemake on the workflow."""

from __future__ import annotations

import argparse
import contextlib
import os
import time
from collections.abc import Sequence
from pathlib import Path

from dalisuite.config import read_config
from dalisuite.errors import InputError
from dalisuite.files import value_sha256, write_json
from dalisuite.paths import PROJECT
from dalisuite.runtime.doctor import require_basics

_ONLY_LOOKING = (
    *("--dry", "--list", "--lint", "--report", "--summary", "--detailed-summary", "--dag"),
    *("--rulegraph", "--filegraph", "--unlock", "--help", "--version", "--delete", "--cleanup"),
)


def _peek(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("dalisuite", add_help=False, allow_abbrev=False)
    parser.add_argument("--directory", "-d", type=Path, default=Path())
    parser.add_argument("--configfile", "--configfiles", nargs="+", action="extend", default=[])
    known, rest = parser.parse_known_args(arguments)
    short = [word for word in rest if word.startswith("-") and word[1:].isalpha()]
    known.only_looks = any(word.startswith(_ONLY_LOOKING) for word in rest) or any(
        set(word) & set("nhlS") for word in short
    )
    return known


def working_folder(arguments: Sequence[str]) -> Path:
    return _peek(arguments).directory.absolute()


def only_looks(arguments: Sequence[str]) -> bool:
    return _peek(arguments).only_looks


def snakemake(arguments: Sequence[str], targets: Sequence[str] = ()) -> int:
    """Run `snakemake --use-singularity -j4 ARGUMENTS` in this process."""
    from snakemake.cli import main

    known = _peek(arguments)
    require_basics(known.directory, will_run=not known.only_looks)
    readable = {file: _readable(Path(file), known.directory) for file in known.configfile}
    readable |= {f"--configfile={file}": f"--configfile={to}" for file, to in readable.items()}
    ours = ["--snakefile", str(PROJECT / "Snakefile"), "--use-singularity", "-j4"]
    with contextlib.chdir(os.getcwd()):
        try:
            main([*ours, *targets, *(readable.get(word, word) for word in arguments)])
        except SystemExit as end:
            return int(end.code or 0)
    return 0


def run(arguments: Sequence[str]) -> int:
    """Bring the results up to date, and print the accuracy table."""
    from dalisuite.results import exports, tables

    known, start = _peek(arguments), time.time()
    code = snakemake(arguments)
    results = known.directory / "results"
    table = results / "tables" / "accuracy.tsv"
    if known.only_looks or not table.exists():
        return code
    is_new = table.stat().st_mtime >= start - 1
    if code and not is_new:
        return code  # it is of an earlier run
    with contextlib.suppress(InputError):
        rows = tables.read_table(results, "accuracy")
        print("" if is_new else "\nThe table of an earlier run:")
        print(exports.terminal(rows))
        if (results / "report.html").exists():
            print(f"\nReport: {results / 'report.html'}")
        if is_new and any(row["status"] != "pass" for row in rows):
            return code or 1
    return code


def _readable(file: Path, folder: Path) -> str:
    """Check a config file. Snakemake reads UTF-8 alone, so it gets a copy of any other."""
    config = read_config(file)
    with contextlib.suppress(UnicodeDecodeError):
        if "\0" not in file.read_text(encoding="utf-8"):
            return str(file)
    copy = folder / "resources" / "configs" / f"{value_sha256(str(file.resolve()))[:12]}.json"
    write_json(copy, config)
    return str(copy)
