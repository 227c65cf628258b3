"""A score that is untrue fails, and one that says too little is warned of, in every output."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from working import Folder, draw_images, table

from dalisuite.formats.kinds import KINDS
from dalisuite.reports.checking import judge_plan

EXPECTED = {
    "sound": [],
    "noise": [("warning", "chance: ")],
    "guessing": [("fault", "chance: ")],
    "leaking": [("fault", "overlap: 80 of 80 test images are also in training")],
    "lacking": [("warning", "untested: 1 class(es) have no test image: c")],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    datasets = {
        "sound": {"train": "two"},
        "noise": {"train": "noise"},
        "guessing": {"train": "noise", "test": "more-noise"},
        "leaking": {"train": "two", "test": "two"},
        "lacking": {"train": "three", "test": "two"},
    }
    experiments = {name: {"dataset": name, "script": "nearest_mean.py"} for name in datasets}
    experiments["alone"] = {"command": ["echo", "score 0.5"], "accuracy_pattern": "score (.*)"}
    folder = Folder(tmp_path_factory.mktemp("warnings"), experiments, datasets=datasets)
    folder.bring("nearest_mean.py")
    draw_images(folder.path / "two", {"a": 40, "b": 40})
    draw_images(folder.path / "three", {"a": 10, "b": 10, "c": 10}, seed=1)
    draw_images(folder.path / "noise", {"a": 90, "b": 10}, contrast=0)
    draw_images(folder.path / "more-noise", {"a": 300, "b": 300}, seed=2, contrast=0)
    folder.printed = folder.run(code=1).stdout
    return folder


@pytest.fixture(scope="module")
def accepted(folder, tmp_path_factory):
    other = folder.copy(tmp_path_factory.mktemp("accepted"))
    other.config["datasets"]["leaking"]["accept"] = ["overlap"]
    other.change("guessing", accept=["chance"])
    before = other.ages("results/**/run.json") | other.ages("results/**/data.mdb")
    other.printed = other.run().stdout
    assert other.ages("results/**/run.json") | other.ages("results/**/data.mdb") == before
    return other


@pytest.mark.parametrize("name", EXPECTED)
def test_each_run_has_its_finding_and_no_other(folder, name):
    rows = [row for row in table(folder.results, "findings") if row["experiment"] == name]
    found = [row for row in rows if row["level"] != "unchecked"]
    assert len(found) == len(EXPECTED[name]), found
    for row, (level, start) in zip(found, EXPECTED[name], strict=True):
        column = "reason" if level == "fault" else "warnings"
        assert row["level"] == level and folder.rows()[name][column].startswith(start)


def test_a_program_needs_no_data_set(folder):
    row = folder.rows()["alone"]
    assert (row["status"], row["dataset"], row["test_accuracy"]) == ("pass", "", "0.5")


def test_a_fault_says_how_to_mend_it_and_how_to_accept_it(folder):
    assert "Remove the duplicates" in folder.printed and "`accept: [overlap]`" in folder.printed


def test_every_output_shows_accepted_faults_and_only_strict_fails(accepted, tmp_path):
    junit, markdown = tmp_path / "junit.xml", tmp_path / "summary.md"
    done = accepted.suite("check", "--junit", junit, "--markdown", markdown)
    assert done.returncode == 0 and not ElementTree.parse(junit).findall(".//failure")
    report = (accepted.results / "report.html").read_text()
    for text in (accepted.printed, done.stdout, junit.read_text(), markdown.read_text(), report):
        assert f"warning: {EXPECTED['leaking'][0][1]}" in text
    assert "PASS: 6 of 6 runs pass, with 4 warnings</h1>" in report
    assert accepted.suite("check", "--strict", "--junit", junit).returncode == 1
    assert len(ElementTree.parse(junit).findall(".//failure")) == 4
    assert {row["status"] for row in table(accepted.results, "accuracy")} == {"pass"}


@pytest.mark.parametrize("kind", [name for name, kind in KINDS.items() if kind.can_accept])
def test_a_kind_fails_unless_it_is_accepted(folder, tmp_path, kind):
    """Where each kind is found has a test of its own. This is what the verdict makes of it."""
    results = shutil.copytree(folder.results, tmp_path / "results")
    shutil.copy(folder.path / "nearest_mean.py", tmp_path)
    record, plan = results / "runs/alone/seed-0/run.json", results / "plan.json"
    finding = {"kind": kind, "level": "fault", "facts": {"text": "seen"}}
    record.write_text(json.dumps(json.loads(record.read_text()) | {"findings": [finding]}))
    stored = json.loads(plan.read_text())
    (run,) = (run for run in stored["runs"] if run["experiment"] == "alone")
    for accept, passes in (([], False), ([kind], True)):
        run["keys"]["accept"] = accept
        plan.write_text(json.dumps(stored | {"runs": [run]}))
        (judged,) = judge_plan(results)
        assert judged.passed == passes and kind in [each.kind for each in judged.findings]
