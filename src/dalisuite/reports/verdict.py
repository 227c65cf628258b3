"""One model of a verdict. The terminal, Markdown, JUnit and the pages all write it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dalisuite.formats.findings import Finding, Level
from dalisuite.formats.kinds import KINDS, sentence
from dalisuite.formats.kinds.row import Kind

_LABELS = {Level.FAULT: "", Level.WARNING: "warning: ", Level.UNCHECKED: "not checked: "}


@dataclass(frozen=True)
class Row:
    experiment: str
    case: str
    """What tells it from the experiment's other rows, such as `seed 0`."""
    cells: Mapping[str, str]
    findings: Sequence[Finding] = ()


@dataclass(frozen=True)
class Remark:
    """A finding, once for all the rows that have it."""

    finding: Finding
    subjects: Sequence[str] = ()

    @property
    def kind(self) -> Kind | None:
        """None for one that only a later release knows."""
        return KINDS.get(self.finding.kind)

    @property
    def remedy(self) -> str:
        if not self.kind:
            return ""
        if self.kind.can_accept and self.finding.level is Level.FAULT:
            return f"{self.kind.remedy} If you mean it, set `accept: [{self.kind.name}]`."
        return self.kind.remedy

    def __str__(self) -> str:
        subjects = f"{', '.join(self.subjects)}: " if self.subjects else ""
        return f"{subjects}{_LABELS[self.finding.level]}{sentence(self.finding)}"


@dataclass(frozen=True)
class Verdict:
    summary: str
    """Such as `5 of 6 runs pass`."""
    columns: Sequence[str]
    rows: Sequence[Row]
    findings: Sequence[Finding] = ()
    """Those that belong to no one row."""
    notes: Sequence[str] = ()
    """What the reader should know besides, such as what was judged by."""
    is_strict: bool = False

    def fails_on(self, finding: Finding) -> bool:
        return finding.level is Level.FAULT or (self.is_strict and finding.level is Level.WARNING)

    @property
    def all_findings(self) -> list[Finding]:
        return [*self.findings, *(finding for row in self.rows for finding in row.findings)]

    @property
    def passed(self) -> bool:
        return not any(map(self.fails_on, self.all_findings))

    @property
    def warnings(self) -> int:
        return sum(finding.level is Level.WARNING for finding in self.all_findings)

    @property
    def headline(self) -> str:
        parts = [self.summary]
        if self.warnings:
            parts.append(f"with {self.warnings} warning{'s' if self.warnings > 1 else ''}")
        if self.warnings and self.is_strict:
            parts.append("which --strict does not allow")
        return f"{'PASS' if self.passed else 'FAIL'}: {', '.join(parts)}"

    @property
    def remarks(self) -> list[Remark]:
        """Faults, then warnings, then what is unchecked. A fault names its rows."""
        findings: dict[str, Finding] = {}
        subjects: dict[str, dict[str, None]] = {}
        for row in self.rows:
            for finding in row.findings:
                is_fault, text = finding.level is Level.FAULT, str(Remark(finding))
                subject = f"{row.experiment} {row.case}".strip() if is_fault else row.experiment
                findings[text] = finding
                subjects.setdefault(text, {})[subject] = None
        remarks = [Remark(findings[text], list(subjects[text])) for text in findings]
        remarks += map(Remark, self.findings)
        return sorted(remarks, key=lambda remark: list(Level).index(remark.finding.level))

    @property
    def remedies(self) -> list[str]:
        """One for each kind of fault. A finding that gives a command is its own remedy."""
        faults = [each for each in self.remarks if each.finding.level is Level.FAULT and each.kind]
        faults = [each for each in faults if "command" not in each.finding.facts]
        return list(dict.fromkeys(f"To mend {each.finding.kind}: {each.remedy}" for each in faults))

    @property
    def remarks_by_kind(self) -> dict[tuple[str, str], list[Remark]]:
        """By level and kind."""
        alike: dict[tuple[str, str], list[Remark]] = {}
        for remark in self.remarks:
            alike.setdefault((remark.finding.level.value, remark.finding.kind), []).append(remark)
        return alike
