"""A verdict for the terminal and for CI."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

from dalisuite.common.files import write_text
from dalisuite.common.text import printable
from dalisuite.reports.verdict import Remark, Row, Verdict


def aligned(columns: Sequence[str], rows: Sequence[Mapping[str, str]]) -> str:
    lines = [list(columns), *([printable(row[column]) for column in columns] for row in rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def terminal(verdict: Verdict) -> str:
    """The faults come last, beside the headline, where the eye lands."""
    table = aligned(verdict.columns, [row.cells for row in verdict.rows]) if verdict.rows else ""
    remarks = sorted(verdict.remarks, key=lambda remark: verdict.fails_on(remark.finding))
    lines = [*verdict.notes, *map(str, remarks), *verdict.remedies, verdict.headline]
    return "\n".join([table, *map(printable, lines)]).lstrip("\n")


def markdown(verdict: Verdict) -> str:
    def text(value: object) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$!#@]", lambda m: f"&#{ord(m[0])};", printable(str(value)))

    columns = verdict.columns
    cells = [[text(row.cells[column]) for column in columns] for row in verdict.rows]
    table = [f"| {' | '.join(row)} |" for row in [columns, ["---"] * len(columns), *cells]]
    remarks = [
        f"- {text(remark)}" for remark in (*verdict.remarks, *verdict.remedies, *verdict.notes)
    ]
    return "\n".join([f"## {verdict.headline}", "", *table, "", *remarks]).rstrip() + "\n"


def junit(verdict: Verdict) -> str:
    rows = list(verdict.rows)
    if verdict.findings:
        rows.append(Row("all runs", "together", {}, verdict.findings))
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="dalisuite", tests=str(len(rows)))
    for row in rows:
        # CI systems follow a test by its name, which is `EXPERIMENT seed-N`.
        name = printable(f"{row.experiment} {row.case.replace(' ', '-')}")
        case = ElementTree.SubElement(suite, "testcase", classname=row.experiment, name=name)
        lines = [printable(str(Remark(finding))) for finding in row.findings]
        if failures := [Remark(each) for each in row.findings if verdict.fails_on(each)]:
            message = printable("; ".join(map(str, failures)))
            remedies = "\n".join(dict.fromkeys(each.remedy for each in failures))
            ElementTree.SubElement(case, "failure", message=message).text = remedies
        if lines:
            ElementTree.SubElement(case, "system-out").text = "\n".join(lines)
    if verdict.notes:
        ElementTree.SubElement(suite, "system-out").text = "\n".join(map(printable, verdict.notes))
    suite.attrib |= {"failures": str(len(suite.findall("*/failure"))), "errors": "0"}
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def write_files(verdict: Verdict, junit_file: Path | None, markdown_file: Path | None) -> None:
    for path, render in ((junit_file, junit), (markdown_file, markdown)):
        if path and path.exists() and not path.is_file():  # such as /dev/stdout
            path.write_text(render(verdict), encoding="utf-8")
        elif path:
            write_text(path.resolve(), render(verdict))
