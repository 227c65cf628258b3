"""The default run's report, in Chromium."""

import pytest
from browser import WIDTHS, require_readable
from working import RESULTS


@pytest.mark.parametrize("width", WIDTHS)
def test_it_says_what_its_pass_does_not_cover_and_breaks_no_number(width, tmp_path):
    layout = require_readable(RESULTS / "report.html", width, tmp_path)
    assert layout.findings in (["unchecked-gpu"], [])  # none on a GPU
    assert "were not compared with the stored ones" in (RESULTS / "report.html").read_text()
    assert layout.columns_in_view[:4] == ["Experiment", "Status", "Test accuracy", "Floor"]
