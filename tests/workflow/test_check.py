"""`check` on copies of this checkout's results."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from working import RESULTS, suite

from dalisuite.reports.checking import check_results

pytestmark = pytest.mark.main
RUN = "runs/flax-cnn/seed-0"


@pytest.fixture
def copy(tmp_path):
    """As an artifact arrives: elsewhere, with new file times, and without the bulky parts."""
    left_out = shutil.ignore_patterns(
        ".*", "checkpoints", "model", "data.mdb", "reference", "previous"
    )
    target = tmp_path / "results"
    return shutil.copytree(RESULTS, target, ignore=left_out, copy_function=shutil.copyfile)


def edit(path, change):
    before = path.read_text()
    path.write_text(change(before))
    assert path.read_text() != before


def edit_record(results, **fields):
    edit(results / RUN / "run.json", lambda text: json.dumps(json.loads(text) | fields))


def events(results, run=RUN):
    return next((results / run).rglob("*tfevents*"))


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def rows(results, name, change):
    edit(results / "tables" / f"{name}.tsv", lambda t: "".join(change(t.splitlines(keepends=True))))


TAMPERING = {
    "deleted event file": (lambda r: events(r).unlink(), "logs: the event file .* is missing"),
    "deleted Paxml event file": (lambda r: events(r, "runs/paxml-cnn").unlink(), "is missing"),
    "damaged event file": (lambda r: flip_a_byte(events(r)), "is damaged at offset"),
    "cut event file": (lambda r: events(r).write_bytes(events(r).read_bytes()[:-9]), "incomplete"),
    "foreign event file": (
        lambda r: shutil.copy(events(r, "runs/flax-mlp"), r / RUN / "x.tfevents.1"),
        "not from this run",
    ),
    "deleted run": (lambda r: shutil.rmtree(r / RUN), "missing: there is no run.json"),
    "empty record": (lambda r: (r / RUN / "run.json").write_text("{}"), "damaged: run.json"),
    "other backend": (lambda r: edit_record(r, backend="tpu"), "backend: ran on 1 tpu"),
    "other seed": (lambda r: edit_record(r, seed=7), "stale: made with other seed"),
    "deleted survey": (lambda r: (r / "data/mnist/survey.json").unlink(), "missing: .*survey"),
    "no audit": (lambda r: edit_record(r, audit={}), "audit: train epoch 0 saw 0 of 60000"),
    "other data": (
        lambda r: shutil.copy(r / "data/mnist-png/test/manifest.json", r / "data/mnist/test"),
        "stale: made with other data",
    ),
    "header alone": (lambda r: rows(r, "accuracy", lambda lines: lines[:1]), "has no row for"),
    "removed row": (lambda r: rows(r, "accuracy", lambda lines: lines[:-1]), "has no row for"),
    "repeated row": (lambda r: rows(r, "accuracy", lambda lines: lines + lines[-1:]), "disagrees"),
    "extra row": (
        lambda r: rows(r, "accuracy", lambda lines: [*lines, "x" + lines[-1]]),
        "no expected run",
    ),
    "edited figure": (
        lambda r: edit(r / "tables/accuracy.tsv", lambda t: t.replace("\t0.9", "\t0.99", 1)),
        "accuracy.tsv disagrees with the logs",
    ),
    "removed point": (
        lambda r: rows(r, "curves", lambda lines: lines[:-1]),
        "curves.tsv disagrees",
    ),
    "deleted table": (
        lambda r: (r / "tables/data_audit.tsv").unlink(),
        "data_audit.tsv is missing",
    ),
}


def test_an_untouched_copy_passes(copy):
    done = suite("check", copy, cwd=copy.parent)
    assert done.returncode == 0 and "PASS: " in done.stdout


def test_a_finding_that_another_release_worded_otherwise_passes(copy):
    edit(copy / "tables/findings.tsv", lambda text: text.replace("how it behaves", "what it does"))
    assert check_results(copy).passed


def test_tables_with_windows_line_ends_pass(copy):
    for path in copy.glob("tables/*.tsv"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert check_results(copy).passed


@pytest.mark.parametrize("kind", TAMPERING)
def test_tampering_is_caught(copy, kind):
    import re

    tamper, reason = TAMPERING[kind]
    tamper(copy)
    check = check_results(copy)
    reasons = " ".join(map(str, check.remarks))
    assert not check.passed and re.search(reason, reasons), reasons


def test_a_folder_without_a_plan_fails(copy):
    (copy / "plan.json").unlink()
    done = suite("check", copy)
    assert done.returncode == 1 and "no plan.json" in done.stdout
    assert suite("check", copy / "absent").returncode == 2


def test_a_newer_format_is_refused_by_name(copy):
    edit_record(copy, format_version=99)
    done = suite("check", copy)
    assert done.returncode == 1 and "run.json has format 99; upgrade dalisuite" in done.stdout


def test_junit_and_markdown_name_the_failure_and_keep_its_text(copy, tmp_path):
    (copy / RUN / "run.json").unlink()
    (copy / RUN / "crash.txt").write_text("<b>a|b</b> & \x1b[31m")
    done = suite("check", copy, "--junit", tmp_path / "j.xml", "--markdown", tmp_path / "s.md")
    assert done.returncode == 1 and "\x1b" not in done.stdout
    (failure,) = ElementTree.parse(tmp_path / "j.xml").findall(".//failure")
    assert "<b>a|b</b> &" in failure.get("message")
    summary = (tmp_path / "s.md").read_text()
    assert summary.startswith("## FAIL") and "<b>" not in summary
    assert len({line.count("|") for line in summary.splitlines() if line.startswith("|")}) == 1
