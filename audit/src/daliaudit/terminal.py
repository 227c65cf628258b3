"""Show findings as a linter does."""

import linecache
import os
import sys
from typing import TYPE_CHECKING

from daliaudit.findings import Finding, Level

if TYPE_CHECKING:
    from daliaudit.judging import Report

_COLOURS = {Level.FAULT: "1;31", Level.WARNING: "1;33", Level.UNCHECKED: "2"}


def has_colours() -> bool:
    return sys.stderr.isatty() and not os.environ.get("NO_COLOR")


def describe(finding: Finding, colours: bool = False) -> str:
    label = f"{finding.level.value}[{finding.kind}]"
    if colours:
        label = f"\033[{_COLOURS[finding.level]}m{label}\033[0m"
    place = f"{near(finding.file)}:{finding.line}: " if finding.file else ""
    lines = [f"{place}{label} {finding.message}"]
    if finding.level is not Level.UNCHECKED:
        if code := linecache.getline(finding.file, finding.line).strip():
            lines.append(f"    {finding.line} | {code}")
        lines.append(f"    fix: {finding.remedy}")
    return "\n".join(map(printable, lines))


def summary(report: "Report", colours: bool = False) -> str:
    blocks = [describe(finding, colours) for finding in report.findings]
    if report.unchecked:
        blocks.append("\n".join(describe(finding, colours) for finding in report.unchecked))
    return "\n\n".join([*blocks, f"daliaudit: {_verdict(report)}"])


def _verdict(report: "Report") -> str:
    if not (report.pipelines or report.findings or report.has_failed):
        return "saw no DALI pipeline, so nothing was checked"
    faults, whole = len(report.faults), sum(count.is_whole for count in report.passes)
    found = [_some(faults, "fault"), _some(len(report.findings) - faults, "warning")]
    found += [f"{len(report.unchecked)} unchecked"] if report.unchecked else []
    verdict = f"{', '.join(found)} in {_some(report.pipelines, 'pipeline')}"
    verdict += f" and {_some(whole, 'whole pass', 'whole passes')}"
    if report.used_stand_in:
        verdict += ", with the CPU standing in for the GPU"
    return f"{verdict}; the audit itself failed" if report.has_failed else verdict


def _some(count: int, one: str, many: str = "") -> str:
    return f"{count or 'no'} {one if count == 1 else many or one + 's'}"


def near(file: str) -> str:
    relative = os.path.relpath(file)
    return file if relative.startswith("..") else relative


def printable(line: str) -> str:
    """A file's name may hold bytes that are no text."""
    return line.encode(errors="backslashreplace").decode()
