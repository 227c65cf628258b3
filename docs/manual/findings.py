"""Write docs/findings.md from the table of kinds: `./suite exec python docs/manual/findings.py`."""

from dalisuite.common.files import write_text
from dalisuite.formats.kinds import SECTIONS
from dalisuite.paths import PROJECT

PAGE = PROJECT / "docs/findings.md"
_START = """\
<!-- docs/manual/findings.py writes this page from src/dalisuite/formats/kinds. -->
# Findings

A finding is something that a check saw. Each message starts with its kind, which you can look up
here. [The verdict](verdict.md#findings) explains faults, warnings and unchecked parts.

Where the last column says yes, [`accept`](verdict.md#accepting-a-fault) makes a fault of that kind
a warning.
"""


def page() -> str:
    lines = [_START]
    for title, kinds in SECTIONS.items():
        lines += [f"## {title}", "", "| Kind | Cause | Remedy | Accept |", "|---|---|---|---|"]
        for kind in kinds:
            cells = [f"`{kind.name}`", kind.cause, kind.remedy, "yes" if kind.can_accept else ""]
            lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    write_text(PAGE, page())
