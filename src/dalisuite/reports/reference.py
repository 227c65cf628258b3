"""Keep a passing run's tables as the baseline."""

import os
import shutil
from pathlib import Path

from dalisuite.common.files import write_text
from dalisuite.errors import InputError
from dalisuite.formats.plans import read_plan
from dalisuite.formats.tables import TABLES
from dalisuite.reports.checking import check_results


def keep_as_reference(results: Path) -> list[str]:
    """Replace the baseline, and say what became of the one before."""
    check, baseline = check_results(results), results / "reference"
    if not check.passed:
        raise InputError(f"a baseline must pass, and this is a {check.headline}")
    names = ["plan.json", *(f"tables/{table}.tsv" for table in TABLES)]
    texts = {name: (results / name).read_text(encoding="utf-8") for name in names}
    notes = []
    if (baseline / "plan.json").exists():
        kept = results / "previous" / "reference"
        dropped = {run.experiment for run in read_plan(baseline).runs}
        dropped -= {row.experiment for row in check.rows}
        shutil.copytree(baseline, kept, dirs_exist_ok=True)
        lacking = f"; the new one lacks {', '.join(sorted(dropped))}" if dropped else ""
        notes.append(f"The baseline before is now in {os.path.relpath(kept)}{lacking}")
    for name, text in texts.items():
        write_text(baseline / name, text)
    return [*notes, f"Baseline: {baseline}"]
