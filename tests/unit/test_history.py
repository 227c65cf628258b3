import csv
import html
import json
import subprocess
import time
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from nights import MACHINE, PACKAGES, night, result
from programs import from_conda_forge
from working import succeed, suite, table

from dalisuite.errors import InputError
from dalisuite.history import ci, outputs, summary
from dalisuite.history.events import events
from dalisuite.history.nights import Acceptance, History, read_history, write_night
from dalisuite.history.series import judge_history

GOOD = [0.9939, 0.9937, 0.9942, 0.9935, 0.9936]
BAD = [score - 0.01 for score in GOOD]
GPU = MACHINE | {"backend": "gpu", "accelerator": "Some GPU"}


def nights_of(*results):
    return [night(day, each) for day, each in enumerate(results)]


def statuses(*results, accepted=()):
    """The first letter of each night's status."""
    nights = nights_of(*results)
    agreed = frozenset(Acceptance(nights[day].name, "cnn") for day in accepted)
    entries = [e for series in judge_history(History(nights, agreed)) for e in series.entries]
    return "".join(entry.status[0] for entry in sorted(entries, key=lambda e: e.night.at))


def last_summary(*results):
    nights = nights_of(*results)
    return summary.summarise(judge_history(History(nights)), nights[-1])


def test_a_regression_stays_red_until_it_is_mended_or_accepted():
    good, bad, worse = result(GOOD), result(BAD), result([score - 0.01 for score in BAD])
    assert statuses(good, *[bad] * 200, good) == "p" + "r" * 200 + "p"
    assert statuses(good, bad, bad, bad, worse, bad, accepted=[2]) == "praprp"


def test_a_failed_night_is_no_baseline_and_ends_no_regression():
    low, crash = result(BAD, reason="floor: low"), result([None], reason="crashed", machine={})
    assert statuses(crash, low, result(GOOD), result(BAD), crash, result(BAD)) == "ffprfr"
    assert len(judge_history(History(nights_of(crash, result(GOOD), crash)))) == 1


def test_a_lasting_rise_becomes_the_baseline_and_a_lucky_night_does_not():
    low, high = result(BAD), result(GOOD)
    assert statuses(low, high, high, low, high, high, high, low) == "pppppppr"


def test_a_rounding_change_after_equal_nights_is_no_alarm():
    assert set(statuses(*[result([0.9937] * 5)] * 50, *[result([0.9932] * 5)] * 50)) == {"p"}


def test_only_the_same_kind_of_machine_is_compared():
    runs = [result(GOOD), result(BAD, machine=GPU), result(BAD), result(BAD, machine=GPU)]
    assert statuses(*runs) == "pprp"
    assert "first night on this kind of machine" in last_summary(*runs[:2]).remarks[0]
    assert "on 2 cores of Some CPU still stands" in last_summary(*runs).remarks[0]


def test_speed_is_judged_without_accuracy_and_allows_for_other_work():
    fast, slow = result([None], [1000.0]), result([None], [500.0])
    busy, untimed = result([None], [500.0], load=0.5), result([None])
    assert statuses(fast, busy, untimed, fast, slow, busy, fast) == "pppprrp"


def test_a_step_names_what_changed_and_the_bisect_command():
    before = result(GOOD, facts={"machine.driver": "550", "hashes.image": "a", "hashes.code": "c"})
    facts = {"machine.driver": "580", "hashes.image": "b", "hashes.code": "d", "variables.X": "1"}
    moved = PACKAGES | {"jax": "0.12.1", "jaxlib": "0.12.1"}
    after = result(BAD, facts=facts, packages=moved)
    text = summary.terminal(last_summary(before, before, after, after))
    assert "it fell in a step on 2026-01-03" in text and "--accept cnn" in text
    assert (
        "changed from 2026-01-02 to 2026-01-03: packages.jax: 0.12.0 -> 0.12.1, "
        "packages.jaxlib: 0.12.0 -> 0.12.1, variables.X: none -> 1, "
        "machine.driver: 550 -> 580, hashes.code: c -> d\n"
    ) in text
    assert "dalisuite bisect jax --good 0.12.0 --bad 0.12.1 --configfile my.yaml --config" in text
    for other in (moved | {"optax": "0.2.9"}, PACKAGES | {"optax": "0.2.8 (sha256 ab)"}):
        assert "bisect" not in summary.terminal(last_summary(before, result(BAD, packages=other)))


def test_a_drift_names_what_changed_since_it_began():
    runs = [result(GOOD)] * 20 + [
        result([s - 0.0002 * day for s in GOOD], facts={"variables.X": "1"}) for day in range(1, 13)
    ]
    (event,) = events(*judge_history(History(nights_of(*runs))))
    assert "drifted down after 2026-01-20" in event.text
    assert list(map(str, event.changes)) == ["variables.X: none -> 1"]


def test_users_text_stays_text_and_every_output_has_the_verdict(tmp_path):
    text = "<script>x</script> | `a`\x1b[2J\t"
    nights = nights_of(result(GOOD), result(BAD, facts={"variables.X": text}))
    verdict = summary.summarise(series := judge_history(History(nights)), nights[-1])
    outputs.write_outputs(tmp_path, series, verdict)
    page, markdown = (tmp_path / outputs.PAGE).read_text(), summary.markdown(verdict)
    for shown in (page, markdown):
        assert "FAIL: 0 of 1" in shown and "<script" not in shown and "\x1b" not in shown
        assert "<script>x</script>" in html.unescape(shown)
    (failure,) = ElementTree.fromstring(summary.junit(verdict)).iter("failure")
    assert "fell in a step" in failure.get("message") and "\x1b" not in summary.terminal(verdict)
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
        (lambda text: json.dumps({"format_version": 2}), "format 2; upgrade"),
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


def test_a_year_of_six_experiments_becomes_a_page_in_ten_seconds(tmp_path):
    random, packages = np.random.default_rng(0), {f"package-{i}": "1.0" for i in range(200)}
    for day in range(365):
        lost = 0.004 * (100 <= day < 110) + 0.0002 * max(0, day - 340)
        given = {"packages": packages | {"optax": f"0.{day // 10}"}}
        figures = random.normal([[0.994 - lost], [9000]], [[0.0004], [700]], (6, 2, 5)).tolist()
        runs = [result(*each, experiment=f"net-{i}", **given) for i, each in enumerate(figures)]
        write_night(tmp_path / "history", night(day, *runs))
    start = time.process_time()
    series = judge_history(history := read_history(tmp_path / "history"))
    outputs.write_outputs(tmp_path, series, summary.summarise(series, history.nights[-1]))
    print(f"\n365 nights: {(seconds := time.process_time() - start):.1f} s")
    page = (tmp_path / outputs.PAGE).read_text()
    assert seconds < 10 and page.count("<img") == 6
    assert page.count("bisect optax --good 0.9 --bad 0.10") == 6


def test_init_ci_writes_what_actionlint_accepts_and_keeps_the_users_files(tmp_path):
    config = 'my "a": $b.yaml'
    for name in (config, ".gitignore"):
        (tmp_path / name).write_text("/logs/\n")
    assert "Add to it: /.snakemake/" in succeed("init", "--ci", config, cwd=tmp_path).stdout
    assert {(tmp_path / name).read_text() for name in (config, ".gitignore")} == {"/logs/\n"}
    assert yaml.safe_load((tmp_path / ci.WORKFLOW).read_text())["env"]["CONFIG"] == config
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
