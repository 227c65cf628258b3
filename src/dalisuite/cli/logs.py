"""The command `logs`."""

import struct
import sys
from pathlib import Path

from dalisuite.cli.parser import argument, command
from dalisuite.errors import InputError

_SEE_ALL = "see every tag with --tag '*'"


@command(
    "logs",
    argument("folder", type=Path, metavar="DIR"),
    argument("--tag", action="append", help="a tag or a pattern, as '*loss*'; default: accuracy"),
)
def logs(folder: Path, tag: list[str] | None) -> None:
    """Print the scalars of the event files under DIR as TSV. Exit 2 if a file is damaged."""
    from fnmatch import fnmatchcase

    from dalisuite.checks.event_logs import read_logs
    from dalisuite.common.text import printable, some
    from dalisuite.formats.tsv import cell

    def is_wanted(name: str) -> bool:
        if tag:
            return any(name == pattern or fnmatchcase(name, pattern) for pattern in tag)
        return "accuracy" in name.lower() and not name.endswith("-weight")

    if not folder.exists():
        raise InputError(f"{folder} does not exist")
    found = read_logs(folder)
    if not found.files:
        raise InputError(f"there is no event file under {folder}; runs are in results/runs")
    tags = sorted({name for series in found.histories.values() for name in series})
    if not any(map(is_wanted, tags)) and not found.damage:
        known = f"{some(tags, 30)}; {_SEE_ALL}" if tags else "no scalar"
        raise InputError(
            f"no tag matches {' or '.join(tag or ['accuracy'])}; the logs hold {known}"
        )
    print("run\tstep\ttag\tvalue")
    for run, series in sorted(found.histories.items()):
        for name in filter(is_wanted, sorted(series)):
            before, after = cell(run), cell(name)
            points = series[name]
            lines = [f"{before}\t{step}\t{after}\t{_shortest(p.value)}\n" for step, p in points]
            sys.stdout.write("".join(lines))
    if hidden := [name for name in tags if not (tag or is_wanted(name))]:
        sys.stdout.flush()
        print(f"dalisuite: not shown: {some(hidden, 10)}; {_SEE_ALL}", file=sys.stderr)
    if found.replaced:
        print(
            f"dalisuite: in {some(sorted(found.replaced))}, a later file starts its steps again, "
            "so earlier points are left out; name the earlier event file to see them",
            file=sys.stderr,
        )
    if found.damage:
        raise InputError(
            "damaged logs:\n" + "\n".join(printable(str(d)) for d in found.damage[:50])
        )


def _shortest(value: float) -> str:
    """0.96 for the float32 nearest to it, and every digit of any other number."""
    short = float(f"{value:.7g}")
    is_same = abs(short) < 1e38 and struct.unpack("f", struct.pack("f", short))[0] == value
    return repr(short if is_same else value)
