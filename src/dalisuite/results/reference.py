"""Keep a passing run's tables as the baseline."""

from __future__ import annotations

from pathlib import Path

from dalisuite.errors import InputError
from dalisuite.files import write_text
from dalisuite.results.check import check_results
from dalisuite.results.tables import TABLES


def keep_as_reference(results: Path) -> Path:
    check = check_results(results)
    if not check.passed:
        raise InputError(f"a baseline must pass, and this is a {check.headline}")
    names = ["plan.json", *(f"tables/{table}.tsv" for table in TABLES)]
    texts = {name: (results / name).read_text(encoding="utf-8") for name in names}
    for name, text in texts.items():
        write_text(results / "reference" / name, text)
    return results / "reference"
