"""The one table of the kinds of finding. The manual's page of them is made from it.

Code in an image makes findings and never imports this table, so a new wording retrains nothing.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace

from dalisuite.common.text import some, suggestion
from dalisuite.errors import InputError
from dalisuite.formats.findings import Finding, Level
from dalisuite.formats.kinds import changes, own_code, packs, programs, runs

SECTIONS = {
    "A run": runs.ROWS,
    "A data set": packs.ROWS,
    "Your model or augmentation": own_code.ROWS,
    "A program": programs.ROWS,
    "A comparison": changes.ROWS,
}
KINDS = {kind.name: kind for rows in SECTIONS.values() for kind in rows}
ACCEPTABLE = [name for name, kind in KINDS.items() if kind.can_accept]


def sentence(finding: Finding) -> str:
    """It starts with the kind. A list is cut short. The facts `see` and `command` end it."""
    facts = {k: some(v) if isinstance(v, list) else v for k, v in finding.facts.items()}
    sentences = KINDS[finding.kind].sentences if finding.kind in KINDS else {}
    if finding.case in sentences:
        text = sentences[finding.case].format_map(facts)
    else:  # a crash's own words, or a case that only a later release knows
        text = str(facts.get("text", facts))
    if finding.file:
        text += f" ({finding.file}:{finding.line})" if finding.line else f" ({finding.file})"
    if facts.get("see"):
        text += f" (see {facts['see']})"
    if facts.get("command"):
        text += f": {facts['command']}"
    return f"{finding.kind}: {text}"


def joined(findings: Iterable[Finding]) -> str:
    """For one cell of a table. Nothing splits it again."""
    return "; ".join(map(sentence, findings))


def acceptable(names: list[str]) -> list[str]:
    """The value of an `accept` key or flag, once it is checked."""
    for name in names:
        if name not in KINDS:
            raise InputError(f"there is no kind {name!r} to accept; {suggestion(name, ACCEPTABLE)}")
        if name not in ACCEPTABLE:
            raise InputError(f"the kind {name!r} cannot be accepted. {KINDS[name].remedy}")
    return names


def accepting(findings: Iterable[Finding], accept: Collection[str]) -> list[Finding]:
    """The same findings, with the faults of the accepted kinds as warnings."""
    return [
        replace(each, level=Level.WARNING)
        if each.level is Level.FAULT and each.kind in accept
        else each
        for each in findings
    ]
