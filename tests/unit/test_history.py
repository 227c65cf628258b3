import csv
import html
import json
import re
import shlex
import subprocess
import tarfile
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from browser import WIDTHS, require_readable
from nights import PACKAGES, night, result
from programs import from_conda_forge
from working import CHECKOUT, succeed, suite, table

from dalisuite.errors import InputError
from dalisuite.history import ci, outputs, summary
from dalisuite.history.events import events
from dalisuite.history.next_steps import NextSteps
from dalisuite.history.nights import Acceptance, History, read_history, write_night
from dalisuite.history.series import judge_history
from dalisuite.regressions.comparison import compare_results
from dalisuite.regressions.differences import changes
from dalisuite.regressions.results import Result, Score, results_from
from dalisuite.reports import writers

GOOD = [0.9939, 0.9937, 0.9942, 0.9935, 0.9936]
BAD = [score - 0.01 for score in GOOD]
GPU = "Some GPU and 2 cores of Some CPU"


def nights_of(*results):
    return [night(day, each) for day, each in enumerate(results)]


def statuses(*results, accepted=()):
    """The first letter of each night's status."""
    nights = nights_of(*results)
    agreed = frozenset(Acceptance(nights[day].name, "cnn") for day in accepted)
    entries = [e for series in judge_history(History(nights, agreed)) for e in series.entries]
    return "".join(entry.status[0] for entry in sorted(entries, key=lambda e: e.night.at))


def written(folder, history):
    verdict = summary.verdict_on(series := judge_history(history), history.nights[-1], NextSteps())
    if folder:
        outputs.write_outputs(folder, history, series, verdict, NextSteps())
    return verdict


def said(*results):
    return writers.terminal(written(None, History(nights_of(*results))))


def test_a_regression_stays_red_until_it_is_mended_or_accepted():
    good, bad, worse = result(GOOD), result(BAD), result([score - 0.01 for score in BAD])
    assert statuses(good, *[bad] * 200, good) == "p" + "r" * 200 + "p"
    assert statuses(good, bad, bad, bad, worse, bad, accepted=[2]) == "praprp"


def test_a_failed_night_is_no_baseline_and_ends_no_regression():
    low, crash = result(BAD, fails="floor"), result([None], fails="crashed", machine="")
    assert statuses(crash, low, result(GOOD), result(BAD), crash, result(BAD)) == "ffprfr"
    assert len(judge_history(History(nights_of(crash, result(GOOD), crash)))) == 1


def test_a_lasting_rise_becomes_the_baseline_and_a_lucky_night_does_not():
    low, high = result(BAD), result(GOOD)
    assert statuses(low, high, high, low, high, high, high, low) == "pppppppr"


def test_a_rounding_change_after_equal_nights_is_no_alarm():
    assert set(statuses(*[result([0.9937] * 5)] * 50, *[result([0.9932] * 5)] * 50)) == {"p"}


def test_accuracy_is_compared_across_machines_and_speed_within_one_kind():
    assert statuses(result(GOOD), result(BAD, machine=GPU), result(GOOD, machine=GPU)) == "prp"
    fast, slow = result([0.9], [1000.0]), result([0.9], [500.0])
    other = result([0.9], [100.0], machine=GPU)
    runs = [fast, other, slow, other, fast, other]
    assert statuses(*runs) == "pprrpp" and statuses(*runs[:4], slow, accepted=[3]) == "pprap"
    assert f"this is the first night on {GPU}" in said(*runs[:2])
    assert "1000 -> 500 on 2 cores of Some CPU, which still stands" in said(*runs[:4])


def timed(speed, cpuid=None):
    facts = {"machine.cores": "2", "machine.processor": "Some CPU", "machine.cpuid": cpuid}
    run = {"experiment": "cnn", "seed": "0"}
    tables = {
        "accuracy": [],
        "performance": [run | {"images_per_s": str(speed)}],
        "provenance": [run | {"key": key, "value": value} for key, value in facts.items() if value],
    }
    return results_from({("cnn", 0): []}, tables.get)["cnn"]


def test_unlike_processors_of_one_name_have_their_own_speeds():
    newer, older = timed(1000, "26/2"), timed(400, "25/1")
    assert statuses(newer, older, newer, timed(400, "26/2")) == "pppr"
    assert list(map(str, changes(newer, older))) == ["machine.cpuid: 26/2 -> 25/1"]


def test_a_speed_that_was_stored_without_its_cpuid_is_still_a_baseline(tmp_path):
    stored, slow = timed(1000), timed(400, "26/2")
    assert statuses(stored, slow, timed(1000, "26/2"), timed(400, "25/1")) == "prpp"
    assert statuses(stored, timed(400), timed(1000, "26/2")) == "prp"
    (comparison,), lacking = compare_results(stored, slow, (tmp_path, tmp_path))
    assert "1000 -> 400" in str(comparison) and not lacking and not changes(stored, slow)


def test_a_night_and_compare_have_the_same_limits_on_the_same_data(tmp_path):
    old, new = result(GOOD, [900, 950, 1000, 1050, 1100]), result(BAD[:3], [600, 610, 620], 0.3)
    (series,) = judge_history(History(nights_of(old, new)))
    of_night = [point.comparison for point in series.entries[-1].points.values()]
    assert len(of_night) == 2 and compare_results(old, new, (tmp_path, tmp_path)) == (of_night, [])


def test_speed_is_judged_without_accuracy_and_allows_for_other_work():
    fast, slow = result([None], [1000.0]), result([None], [500.0])
    busy, untimed = result([None], [500.0], load=0.5), result([None])
    assert statuses(fast, busy, fast, slow, busy, fast) == "ppprrp"
    assert statuses(untimed, fast, untimed, fast) == "pprp"


def test_a_program_is_timed_by_its_logs_and_a_delay_under_a_second_is_no_alarm():
    def took(seconds):
        return Result("cnn", [Score(0, "m", train_s=seconds)], {}, {})

    assert statuses(took(2), took(2.4), took(30), took(2)) == "pprp"
    assert statuses(took(0.05), took(0.8)) == "pp" and statuses(took(0.05), took(1.5)) == "pr"
    assert "training seconds 2.0 -> 30.0" in said(took(2), took(30))
    assert all("nothing to time" in said(took(seconds)) for seconds in (None, 0.001))


def test_a_leap_in_accuracy_is_pointed_out_with_what_changed():
    before, after = (result([score], facts={"hashes.code": str(score)}) for score in (0.6, 0.99))
    text = said(before, after)
    assert "warning: rise: " in text and "when it rose: hashes.code: 0.6 -> 0.99" in text


def test_a_step_names_what_changed_and_the_bisect_command():
    before = result(GOOD, facts={"machine.driver": "550", "hashes.image": "a", "hashes.code": "c"})
    facts = {"machine.driver": "580", "hashes.image": "b", "hashes.code": "d", "variables.X": "1"}
    moved = PACKAGES | {"jax": "0.12.1", "jaxlib": "0.12.1"}
    after = result(BAD, facts=facts, packages=moved)
    text = said(before, before, after, after)
    assert "--accept cnn" in text
    assert (
        "changed: from 2026-01-02 to 2026-01-03, when it fell in a step: "
        "packages.jax: 0.12.0 -> 0.12.1, "
        "packages.jaxlib: 0.12.0 -> 0.12.1, variables.X: none -> 1, "
        "machine.driver: 550 -> 580, hashes.code: c -> d\n"
    ) in text
    assert "suite bisect jax --good 0.12.0 --bad 0.12.1 --configfile my.yaml --config" in text
    for other in (moved | {"optax": "0.2.9"}, PACKAGES | {"optax": "0.2.8 (sha256 ab)"}):
        assert "bisect" not in said(before, result(BAD, packages=other))


def test_a_hidden_variable_is_named_and_its_value_is_never_shown():
    def change(old, new):
        sides = (
            result(GOOD, facts={"variables.X": value} if value else {}) for value in (old, new)
        )
        return str(*changes(*sides)).removeprefix("variables.X: ")

    assert change("hidden a:1", "hidden a:2") == "another value"
    assert (
        change("hidden a:1", "hidden b:2") == change("word", "hidden a:1") == "cannot be compared"
    )
    assert (change(None, "hidden a:1"), change("hidden a:1", None)) == ("set", "unset")


def test_nights_of_one_date_show_their_times():
    days = [0, 1, 1.25, 2, 2 + 1 / 8640]
    assert [time[8:] for time in History([night(day, result(GOOD)) for day in days]).times] == [
        *("01", "02 03:00:00", "02 09:00:00", "03 03:00:00", "03 03:00:10")
    ]


def test_the_commands_of_a_red_night_keep_the_users_options():
    moved = PACKAGES | {"jax": "0.12.1", "optax": "0.2.9", "team": "commit abc"}
    before, after = ({"made.commit": letter * 40} for letter in "ab")
    history = History(
        nights_of(result(GOOD, facts=before), result(BAD, facts=after, packages=moved))
    )
    steps = NextSteps(Path("my work"), Path("kept"), ["device=cpu"])
    findings = summary.verdict_on(judge_history(history), history.nights[-1], steps).all_findings
    trying, diff, accept = (
        shlex.split(f.facts["command"]) for f in findings if "command" in f.facts
    )
    assert Path(trying[0]).samefile(CHECKOUT / "suite") and trying[-2:] == [
        "--directory",
        "my work",
    ]
    assert " ".join(trying[1:8]) == (
        "try jax==0.12.0 optax==0.2.8 --configfile my work/my.yaml --config device=cpu"
    )
    assert diff == ["git", "-C", "my work", "diff", "a" * 12, "b" * 12]
    assert accept[1:] == [
        "nightly",
        "--accept",
        "cnn",
        "--history",
        "kept",
        "--directory",
        "my work",
    ]


@pytest.mark.parametrize("width", WIDTHS)
def test_the_page_is_readable_and_leads_with_what_is_red(tmp_path, width):
    nights = []
    for day in range(12):
        is_late, packages = day > 8, PACKAGES | {"nvidia-dali-cuda120": f"2.{day // 9}.0"}
        speeds = [9000 + 100 * day, 9300, 8800, 9100, 9050]
        fallen = result(BAD if is_late else GOOD, speeds, experiment="z-resnet", packages=packages)
        risen = result([0.99 if is_late else 0.6], experiment="a-leaking-experiment.fold-1")
        crashed = result([0.9], fails="crashed" * (day in (4, 11)), experiment="mlp")
        nights.append(night(day * 0.6, risen, fallen, crashed))
    written(tmp_path, History(nights))
    found = require_readable(tmp_path / outputs.PAGE, width, tmp_path)
    assert {"fault-regressed", "fault-changed", "warning-rise"} <= set(found.findings)
    assert {"Experiment", "Status"} <= set(found.columns_in_view)
    page = (tmp_path / outputs.PAGE).read_text()
    assert page.index("fault-changed") < page.index("fault-unaccepted")
    assert re.findall('<h2 id="(.)', page) == ["m", "z", "a"]


def test_a_drift_names_what_changed_since_it_began():
    runs = [result(GOOD)] * 20 + [
        result([s - 0.0002 * day for s in GOOD], facts={"variables.X": "1"}) for day in range(1, 13)
    ]
    (event,) = events(*judge_history(History(nights_of(*runs))))
    assert "drifted down" in event.text and event.before.when == "2026-01-20"
    assert list(map(str, event.changes)) == ["variables.X: none -> 1"]


def test_users_text_stays_text_and_every_output_has_the_verdict(tmp_path):
    text = "<script>x</script> | `a`\x1b[2J\t"
    nights = nights_of(result(GOOD), result(BAD, facts={"variables.X": text}))
    verdict = written(tmp_path, History(nights))
    page, markdown = (tmp_path / outputs.PAGE).read_text(), writers.markdown(verdict)
    for shown in (page, markdown):
        assert "FAIL: 0 of 1" in shown and "<script" not in shown and "\x1b" not in shown
        assert "<script>x</script>" in html.unescape(shown)
    (failure,) = ElementTree.fromstring(writers.junit(verdict)).iter("failure")
    assert "fell in a step" in failure.get("message") and "\x1b" not in writers.terminal(verdict)
    with open(tmp_path / outputs.TABLE, newline="") as file:
        header, *rows = csv.reader(file, delimiter="\t")
    assert header == "night date experiment seed test_accuracy images_per_s status changed".split()
    assert [row[6] for row in rows] == ["pass"] * 5 + ["regressed"] * 5
    assert rows[-1][1:6] == ["2026-01-02", "cnn", "4", "0.9836", ""] and "<script>" in rows[-1][7]


def test_a_night_survives_crlf_and_other_files_are_passed_over(tmp_path):
    path = write_night(tmp_path, kept := night(0, result(GOOD), result(BAD, experiment="b")))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    for name in ("notes.json", f".0a1b2c3d.{path.name}"):  # the second is what a kill leaves
        (tmp_path / name).write_text("{")
    assert read_history(tmp_path) == History([kept])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:200], "is damaged .*restore it"),
        (lambda text: "[]", "is damaged"),
        (lambda text: text.replace("0.9939", "NaN"), r"damaged \(results.0.scores.0.test_accuracy"),
        (lambda text: json.dumps({"format_version": 3}), "format 3; upgrade"),
        (lambda text: f"<<<<<<< HEAD\r\n{text}=======\r\n>>>>>>> b\r\n", "conflict markers"),
    ],
)
def test_a_bad_night_file_is_named(tmp_path, edit, message):
    path = write_night(tmp_path, night(0, result(GOOD)))
    path.write_text(edit(path.read_text()))
    with pytest.raises(InputError, match=f"{path.name} .*{message}"):
        read_history(tmp_path)


def test_accept_adds_a_file_and_a_dry_run_does_not(tmp_path):
    for day, scores in enumerate([GOOD, BAD]):
        write_night(tmp_path / "kept", night(day, result(scores), result(scores, experiment="b")))
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.json")}
    command = ["nightly", "--history", "kept", "--accept"]
    assert "Would accept cnn" in succeed(*command, "-n", cwd=tmp_path).stdout
    assert "did you mean 'cnn'" in suite(*command, "cn", cwd=tmp_path).stderr
    assert set(tmp_path.rglob("*")) == {tmp_path / "kept", *before}
    succeed(*command, "cnn", cwd=tmp_path)
    last = {row["experiment"]: row["status"] for row in table(tmp_path / "results", "history")}
    assert last == {"cnn": "accepted", "b": "regressed"}
    assert all(path.read_bytes() == content for path, content in before.items())


def test_a_released_history_opens_with_its_verdicts_and_is_continued(tmp_path):
    with tarfile.open(CHECKOUT / "tests/released/history-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    stored = table(tmp_path / "results", "history")
    text = writers.terminal(written(tmp_path, history := read_history(tmp_path / "history")))
    assert table(tmp_path / "results", "history") == stored
    assert [row["status"] for row in stored[1::2]] == ["pass", "accepted", "fail", "regressed"]
    assert "0.8000 -> 0.6000" in text
    assert "floor: test accuracy 0.1 is under 0.3" in (tmp_path / outputs.PAGE).read_text()
    write_night(tmp_path / "history", night(400, *history.nights[0].results))
    assert written(None, read_history(tmp_path / "history")).passed


def test_a_year_of_six_experiments_becomes_a_page_in_three_seconds(tmp_path):
    random, packages = np.random.default_rng(0), {f"package-{i}": "1.0" for i in range(200)}
    for day in range(365):
        lost = 0.004 * (100 <= day < 110) + 0.0002 * max(0, day - 340)
        given = {"packages": packages | {"optax": f"0.{day // 10}"}}
        figures = random.normal([[0.994 - lost], [9000]], [[0.0004], [700]], (6, 2, 5)).tolist()
        runs = [result(*each, experiment=f"net-{i}", **given) for i, each in enumerate(figures)]
        write_night(tmp_path / "history", night(day, *runs))
    start = time.process_time()
    written(tmp_path, read_history(tmp_path / "history"))
    print(f"\n365 nights: {(seconds := time.process_time() - start):.1f} s")
    page = (tmp_path / outputs.PAGE).read_text()
    assert seconds < 3 and page.count("<svg") == 12
    assert page.count("bisect optax --good 0.9 --bad 0.10") == 6


def test_init_ci_writes_what_actionlint_accepts_and_keeps_the_users_files(tmp_path):
    config = 'my "a": $b.yaml'
    for name in (config, ".gitignore"):
        (tmp_path / name).write_text("/logs/\n")
    assert "Add to it: /.snakemake/" in succeed("init", "--ci", config, cwd=tmp_path).stdout
    assert {(tmp_path / name).read_text() for name in (config, ".gitignore")} == {"/logs/\n"}
    assert yaml.safe_load((tmp_path / ci.WORKFLOW).read_text())["env"]["CONFIG"] == config
    steps = yaml.safe_load((tmp_path / ci.WORKFLOW).read_text())["jobs"]["nightly"]["steps"]
    leaving = {path for step in steps for path in step.get("with", {}).get("path", "").split()}
    assert {Path(path).name for path in leaving} == {
        *("*.sif", "history.html", "history.tsv", "junit.xml")
    }
    actionlint = from_conda_forge("actionlint", "1.7")
    assert subprocess.run([actionlint, ci.WORKFLOW], cwd=tmp_path).returncode == 0
    assert suite("init", "--ci", cwd=tmp_path).returncode == 2
    assert not (tmp_path / "dalisuite.yaml").exists()


def test_the_workflow_pins_the_installed_commit_without_its_login(tmp_path, monkeypatch):
    info = tmp_path / "dalisuite-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: dalisuite\nVersion: 1\n")
    origin = {
        "url": "https://me:word@example.org/a.git",
        "vcs_info": {"vcs": "git", "commit_id": "c"},
    }
    (info / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    assert ci.installed_from() == "git+https://example.org/a.git@c"
