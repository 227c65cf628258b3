"""What the rules call."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from dalisuite.errors import reported
from dalisuite.files import write_text
from dalisuite.plan import read_plan, write_plan
from dalisuite.results import tables
from dalisuite.results.gates import judge


def main(arguments: list[str]) -> int:
    results = Path("results")
    if arguments[0] == "plan":
        write_plan(results, json.loads(arguments[1]))
        return 0
    verdicts = [judge(results, run) for run in read_plan(results)]
    match arguments:
        case ["table", name]:
            tables.write_table(results, name, verdicts)
        case ["report"]:
            from dalisuite.results.report import write_report

            write_report(results, verdicts)
        case ["verdict"]:
            if failed := [f"{v.run.name}: {v.reason}" for v in verdicts if not v.passed]:
                print(*failed, sep="\n", file=sys.stderr)
                return 1
            write_text(results / "passed.txt", "".join(f"{v.run.name}\n" for v in verdicts))
        case _:
            raise SystemExit(f"not a step of the workflow: {arguments}")
    return 0


if __name__ == "__main__":
    with reported():
        sys.exit(main(sys.argv[1:]))
