"""What the rules of the results call."""

import sys
from pathlib import Path

from dalisuite.common.files import write_text
from dalisuite.errors import reported
from dalisuite.formats import runs

RESULTS = Path("results")


def main(arguments: list[str]) -> int:
    match arguments:
        case ["plan", file]:
            from dalisuite.config.origin import plan_from

            plan_from(Path(file), RESULTS)
        case ["survey", dataset]:
            from dalisuite.checks.survey import write_survey

            write_survey(RESULTS / "data" / dataset)
        case [step]:
            return _judge(step)
    return 0


def _judge(step: str) -> int:
    from dalisuite.reports import checking, tables

    judged = checking.judge_plan(RESULTS)
    if step == "table":
        tables.write_tables(RESULTS, judged)
    elif step == "report":
        from dalisuite.reports.report import write_report

        write_report(RESULTS, judged)
    elif failed := [f"{each.run.name}: {each.reason}" for each in judged if not each.passed]:
        print(*failed, sep="\n", file=sys.stderr)
        return 1
    else:
        for each in judged:  # a floor may have been lowered
            (each.evidence.folder / runs.FAILED).unlink(missing_ok=True)
        write_text(RESULTS / "passed.txt", "".join(f"{each.run.name}\n" for each in judged))
    return 0


if __name__ == "__main__":
    with reported():
        sys.exit(main(sys.argv[1:]))
