"""One typed finding, one table of kinds, and one verdict that every output writes."""

import dataclasses
import json
import string
from xml.etree import ElementTree

import pytest
from manual import findings as manual_page

from dalisuite.formats import kinds, migrations, versioned
from dalisuite.formats.findings import Finding, fault, unchecked, warning
from dalisuite.reports import pages, writers
from dalisuite.reports.verdict import Row, Verdict

FINDINGS = [
    fault("floor", "accuracy", score=0.5, floor=0.9),
    warning("untested", "classes", count=1, names=["cat"]),
    unchecked("gpu"),
]


def test_a_kind_stands_once_and_has_a_cause_and_a_remedy():
    rows = [kind for section in kinds.SECTIONS.values() for kind in section]
    assert sorted(kind.name for kind in rows) == sorted(kinds.KINDS)
    for kind in rows:
        assert kind.cause.endswith(".") and kind.remedy.endswith("."), kind.name
        for text in kind.sentences.values():
            assert all(part[1] != "" for part in string.Formatter().parse(text)), kind.name


def test_the_manuals_page_is_made_from_the_table():
    assert manual_page.PAGE.read_text() == manual_page.page(), manual_page.__doc__


@pytest.mark.parametrize("finding", FINDINGS)
def test_a_finding_is_stored_as_facts(finding):
    stored = json.dumps(dataclasses.asdict(finding))
    assert kinds.sentence(finding).partition(": ")[2] not in stored
    assert versioned.typed(Finding, json.loads(stored)) == finding


def test_a_released_warning_and_one_of_a_later_release_are_still_shown():
    said = [{"kind": kind, "text": "a; b"} for kind in ("newer", "softmax")]
    stored = migrations.run({"format_version": 2, "versions": {}, "warnings": said})
    found = versioned.typed(list[Finding], stored["findings"])
    assert list(map(kinds.sentence, found)) == ["newer: a; b", "softmax: a; b"]


@pytest.mark.parametrize(
    "write",
    [
        writers.terminal,
        writers.markdown,
        writers.junit,
        lambda verdict: pages.render("base.html.j2", verdict=verdict),
    ],
)
def test_no_output_knows_less_than_another(write):
    row = Row("e", "seed 0", {"status": "fail"}, FINDINGS)
    lost = warning("config", "gone", file="c.yaml")
    text = write(Verdict("0 of 1 runs pass", ["status"], [row], [lost], ["Judged by this."]))
    assert all(kinds.sentence(finding) in text for finding in [*FINDINGS, lost])
    assert "Judged by this." in text


@pytest.mark.parametrize("character", ["\x00", "\x1b", "\ud800", "\ufffe", "\uffff", "<&"])
def test_junit_is_well_formed_whatever_a_program_prints(character):
    row = Row("e", "seed 0", {}, [fault("crashed", text=f"a{character}b")])
    text = writers.junit(Verdict("", [], [row]))
    assert ElementTree.fromstring(text.encode()).find(".//failure").get("message").endswith("b")
