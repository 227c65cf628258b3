"""What the rules call."""

import sys
from pathlib import Path

from dalisuite.common.files import write_text
from dalisuite.errors import reported
from dalisuite.formats import runs
from dalisuite.formats.plans import read_plan
from dalisuite.results import tables
from dalisuite.results.gates import judge
from dalisuite.results.survey import write_survey


def main(arguments: list[str]) -> int:
    results = Path("results")
    if arguments[0] == "survey":
        write_survey(results / "data" / arguments[1])
        return 0
    verdicts = [judge(results, run) for run in read_plan(results)]
    match arguments:
        case ["table"]:
            for name in tables.TABLES:
                tables.write_table(results, name, verdicts)
        case ["report"]:
            from dalisuite.results.report import write_report

            write_report(results, verdicts)
        case ["verdict"]:
            if failed := [f"{v.run.name}: {v.reason}" for v in verdicts if not v.passed]:
                print(*failed, sep="\n", file=sys.stderr)
                return 1
            for verdict in verdicts:  # a floor may have been lowered
                (verdict.outcome.folder / runs.FAILED).unlink(missing_ok=True)
            write_text(results / "passed.txt", "".join(f"{v.run.name}\n" for v in verdicts))
        case _:
            raise SystemExit(f"not a step of the workflow: {arguments}")
    return 0


if __name__ == "__main__":
    with reported():
        sys.exit(main(sys.argv[1:]))
