"""A verdict for the terminal and for CI."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from xml.etree import ElementTree

from dalisuite.results import tables
from dalisuite.results.check import Check
from dalisuite.results.tsv import printable

_SHOWN = ("experiment", "seed", "backend", "devices", "test_accuracy", "min_accuracy", "status")


def aligned(columns: Sequence[str], rows: Sequence[Mapping[str, str]]) -> str:
    lines = [list(columns), *([printable(row[column]) for column in columns] for row in rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def terminal(rows: Sequence[Mapping[str, str]]) -> str:
    """`rows` are those of the accuracy table."""
    failures = [f"{r['experiment']} seed {r['seed']}: {r['reason']}" for r in rows if r["reason"]]
    return "\n".join([aligned(_SHOWN, rows), *map(printable, failures)])


def markdown(check: Check) -> str:
    def text(value: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$!#@]", lambda m: f"&#{ord(m[0])};", printable(value))

    columns = [*_SHOWN, "reason"]
    rows = [[text(row[c]) for c in columns] for row in tables.rows_of("accuracy", check.verdicts)]
    table = [f"| {' | '.join(row)} |" for row in [columns, ["---"] * len(columns), *rows]]
    problems = [f"- {text(problem)}" for problem in check.problems]
    return "\n".join([f"## {check.headline}", "", *table, "", *problems]).rstrip() + "\n"


def junit(check: Check) -> str:
    cases = [(v.run.experiment, f"seed-{v.run.seed}", v.reason) for v in check.verdicts]
    if check.problems:
        cases.append(("tables", "agree with the logs", "; ".join(check.problems)))
    failures = sum(bool(reason) for _, _, reason in cases)
    root = ElementTree.Element("testsuites")
    counts = {"tests": str(len(cases)), "failures": str(failures), "errors": "0"}
    suite = ElementTree.SubElement(root, "testsuite", counts, name="dalisuite")
    for group, name, reason in cases:
        case = ElementTree.SubElement(suite, "testcase", classname=group, name=f"{group} {name}")
        if reason:
            ElementTree.SubElement(case, "failure", message=printable(reason))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"
