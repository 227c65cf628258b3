"""A verdict for the terminal and for CI."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from dalisuite.common.files import write_text
from dalisuite.common.text import printable
from dalisuite.results import tables
from dalisuite.results.check import Check
from dalisuite.results.reasons import warnings_in
from dalisuite.results.survey import Survey, read_survey

Rows = Sequence[Mapping[str, str]]


def aligned(columns: Sequence[str], rows: Rows) -> str:
    lines = [list(columns), *([printable(row[column]) for column in columns] for row in rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _shown(rows: Rows, surveys: Iterable[Survey | None]) -> list[str]:
    is_unequal = any(survey and survey.is_unequal for survey in surveys)
    by_class = ["balanced_accuracy", "macro_f1"] if is_unequal else []
    before, after = (
        [column for column in columns if any(row[column] for row in rows)]
        for columns in (["kept_step", "validation_accuracy"], by_class)
    )
    first = ["experiment", "seed", "backend", "devices"]
    return [*first, *before, "test_accuracy", *after, "min_accuracy", "status"]


def notes(rows: Rows, column: str, label: str) -> list[str]:
    """One line for each text, however many runs share it."""
    names: dict[str, dict[str, None]] = {}
    for row in rows:
        for text in warnings_in(row[column]):
            names.setdefault(text, {})[row["experiment"]] = None
    return [f"{', '.join(sharing)}: {label}: {text}" for text, sharing in names.items()]


def terminal(rows: Rows, results: Path) -> str:
    """`rows` are those of the accuracy table."""
    surveys = (read_survey(results / "data" / name) for name in {row["dataset"] for row in rows})
    failures = [f"{r['experiment']} seed {r['seed']}: {r['reason']}" for r in rows if r["reason"]]
    remarks = [*notes(rows, "unchecked", "not checked"), *notes(rows, "warnings", "warning")]
    return "\n".join([aligned(_shown(rows, surveys), rows), *map(printable, [*remarks, *failures])])


def sweeps(rows: Rows) -> str:
    """`rows` are those of the sweep table. It leaves out test accuracy, which must not choose."""
    by_other = ["metric", "score"] * any(row["metric"] not in ("", "accuracy") for row in rows)
    return aligned(("sweep", "rank", "validation_accuracy", *by_other, "settings"), rows)


def folds(rows: Rows) -> str:
    """`rows` are those of the summary table. An experiment with folds has one for all of them."""
    names = {row["experiment"] for row in rows}
    joined = [row for row in rows if f"{row['experiment']}.fold-1" in names]
    columns = ["validation_accuracy", "validation_sd"]
    columns += ["validation_balanced_accuracy", "validation_balanced_sd"]
    return aligned(["experiment", *columns], joined) if joined else ""


def markdown(check: Check) -> str:
    rows = tables.rows_of("accuracy", check.verdicts)
    remarks = [*check.problems, *(f"warning: {doubt}" for doubt in check.doubts)]
    remarks += [*notes(rows, "warnings", "warning"), *notes(rows, "unchecked", "not checked")]
    remarks += [f"Judged by {check.basis}."] if check.basis else []
    columns = _shown(rows, (verdict.outcome.survey for verdict in check.verdicts))
    return markdown_page(check.headline, [*columns, "reason"], rows, remarks)


def markdown_page(headline: str, columns: Sequence[str], rows: Rows, remarks: Sequence[str]) -> str:
    def text(value: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$!#@]", lambda m: f"&#{ord(m[0])};", printable(value))

    cells = [[text(row[column]) for column in columns] for row in rows]
    table = [f"| {' | '.join(row)} |" for row in [columns, ["---"] * len(columns), *cells]]
    lines = [f"## {headline}", "", *table, "", *(f"- {text(note)}" for note in remarks)]
    return "\n".join(lines).rstrip() + "\n"


@dataclass(frozen=True)
class Case:
    """One test of a JUnit file."""

    group: str
    name: str
    failure: str
    output: Sequence[str] = ()


def junit(check: Check) -> str:
    def case(group: str, name: str, reason: str, warnings: Sequence[object]) -> Case:
        lines = [f"warning: {text}" for text in warnings]
        return Case(group, name, reason or ("; ".join(lines) if check.is_strict else ""), lines)

    cases = [
        case(v.run.experiment, f"seed-{v.run.seed}", v.reason, v.warnings) for v in check.verdicts
    ]
    if check.problems or check.doubts:
        cases.append(case("tables", "agree with the logs", "; ".join(check.problems), check.doubts))
    return junit_page(cases)


def junit_page(cases: Sequence[Case]) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="dalisuite", tests=str(len(cases)))
    for each in cases:
        group, name = printable(each.group), printable(each.name)
        case = ElementTree.SubElement(suite, "testcase", classname=group, name=f"{group} {name}")
        if each.failure:
            ElementTree.SubElement(case, "failure", message=printable(each.failure))
        if each.output:
            ElementTree.SubElement(case, "system-out").text = "\n".join(map(printable, each.output))
    suite.attrib |= {"failures": str(len(suite.findall("*/failure"))), "errors": "0"}
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def write(path: Path, text: str) -> None:
    if path.exists() and not path.is_file():  # such as /dev/stdout
        path.write_text(text, encoding="utf-8")
    else:
        write_text(path.resolve(), text)
