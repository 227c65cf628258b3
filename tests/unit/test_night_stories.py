"""What was red stays red until it is mended or accepted, whatever else happens to a history."""

import dataclasses
import random

import pytest
from nights import night, result

from dalisuite.errors import InputError
from dalisuite.formats.findings import unchecked, warning
from dalisuite.history import adding, tonight
from dalisuite.history.next_steps import NextSteps
from dalisuite.history.nights import read_history
from dalisuite.history.series import judge_history
from dalisuite.history.summary import verdict_on
from dalisuite.reports import writers
from dalisuite.workflow import launch


class Gate:
    """`nightly` on a real folder, with made-up training."""

    def __init__(self, folder, monkeypatch):
        self.request, self.folder, self.day = launch.parse(["-d", str(folder)]), folder / "kept", 0
        self.monkeypatch = monkeypatch

    def night(self, *results, start=False, killed=False, **given):
        def train(_, number, is_start):
            if killed:
                raise KeyboardInterrupt
            made = night(self.day, *results)
            name = f"{made.name[:-6]}{number:06x}"
            return dataclasses.replace(made, name=name, number=number, is_start=is_start, **given)

        self.day += 1
        self.monkeypatch.setattr(tonight, "train", train)
        adding.add_night(self.request, self.folder, start)
        history = read_history(self.folder)
        return verdict_on(judge_history(history), history.nights[-1], NextSteps())

    def accept(self, *names):
        adding.accept(self.folder, list(names), only_looks=False)


@pytest.fixture
def gate(tmp_path, monkeypatch):
    return Gate(tmp_path, monkeypatch)


def kinds(verdict):
    return {finding.kind for finding in verdict.all_findings}


HAPPENINGS = (
    "fall slowdown mend rename rewrite machine clock kill crash unread drop accept".split()
    + ["nothing"] * 6
)


def test_no_fall_goes_green_unaccepted_and_a_sound_night_is_green(gate, tmp_path):
    red = green = 0
    for seed in range(60):
        draw, gate.folder = random.Random(seed), tmp_path / str(seed)
        name, settings, machine = "net", "0", "a"
        accuracy, speed = agreed = 0.95, 1000.0
        timed = {}  # by machine, the speed that its baseline has
        slow_on, is_lost = set(), False
        for day in range(25):
            what = draw.choice(HAPPENINGS) if day else "nothing"
            accuracy -= 0.03 * (what == "fall")
            speed /= 3 if what == "slowdown" else 1
            accuracy, speed = agreed if what == "mend" else (accuracy, speed)
            name = f"net-{day}" if what in ("rename", "rewrite") else name
            machine = draw.choice("abc") if what == "machine" else machine
            gate.day += draw.randint(-400, 400) * (what == "clock")
            if what == "rewrite":  # a new name and other settings, so nothing can follow it
                settings, is_lost = str(day), True
            if what == "kill":
                with pytest.raises(KeyboardInterrupt):
                    gate.night(killed=True)
                continue
            scores = [None if what == "unread" else draw.gauss(accuracy, 0.001) for _ in range(3)]
            speeds = [speed * draw.uniform(0.95, 1.05) for _ in range(3)]
            facts, fails = {"settings.epochs": settings}, "crashed" * (what == "crash")
            own = result(scores, speeds, fails=fails, machine=machine, experiment=name, facts=facts)
            other = result([0.9], experiment="other")
            verdict = gate.night(*([other] if what == "drop" else [own, other]))

            if what not in ("crash", "drop"):
                is_slow = speed < timed.setdefault(machine, speed)
                slow_on = slow_on | {machine} if is_slow else slow_on - {machine}
            is_broken = what in ("crash", "unread", "drop") or is_lost
            must_be_red = is_broken or accuracy < agreed[0] - 0.001 or bool(slow_on)
            is_ambiguous = speed > timed.get(
                machine, speed
            )  # a rise, which may become its baseline
            assert not (must_be_red and verdict.passed), (seed, day, writers.terminal(verdict))
            assert must_be_red or verdict.passed, (seed, day, writers.terminal(verdict))
            red, green = red + must_be_red, green + (not must_be_red)
            if is_ambiguous or (what == "accept" and must_be_red):
                if is_ambiguous or is_lost or slow_on - {machine}:
                    gate.night(own, other, start=True)
                    timed = {}
                else:
                    gate.accept()
                agreed, slow_on, is_lost = (accuracy, speed), set(), False
                timed[machine] = speed
    assert red > 300 and green > 300


def test_a_renamed_experiment_keeps_its_nights_and_a_dropped_one_is_missed(gate):
    def run(name, accuracy, epochs="1"):
        return result([accuracy], experiment=name, facts={"settings.epochs": epochs})

    assert gate.night(run("a", 0.9)).passed
    said = writers.terminal(gate.night(run("b", 0.5)))
    assert "0.9000 -> 0.5000" in said and "the settings and data of a" in said
    for _ in range(2):
        said = writers.terminal(gate.night(run("c", 0.5, epochs="2")))
        assert "b nightly: baseline: tonight lacks" in said and "FAIL: 1 of 2" in said
    gate.accept("b")
    assert gate.night(run("c", 0.5, epochs="2")).passed
    with pytest.raises(InputError, match="no regression to accept"):
        gate.accept()


def test_only_an_experiment_that_passes_may_be_left_out_by_select(gate):
    a, b, low = result([0.9]), result([0.9], experiment="b"), result([0.5], experiment="b")
    gate.night(a, b)
    assert gate.night(a, unselected=("b",)).passed and not gate.night(a).passed
    assert not gate.night(a, low).passed and not gate.night(a, unselected=("b",)).passed


def test_a_figure_that_is_no_longer_read_is_red_until_that_is_accepted(gate):
    gate.night(result([0.9], [1000.0]))
    assert "test accuracy was 0.9000" in writers.terminal(gate.night(result([None], [1000.0])))
    gate.accept()
    assert "images/s was 1000" in writers.terminal(gate.night(result([None])))
    gate.accept()
    assert gate.night(result([None])).passed


def test_a_lost_history_needs_start_and_a_first_night_does_not(gate, tmp_path):
    assert gate.night(result([0.9])).passed
    (tmp_path / "results/tables").mkdir(parents=True)
    (tmp_path / "results/tables/history.tsv").touch()
    assert not gate.night(result([0.5])).passed
    assert gate.night(result([0.5], experiment="b"), start=True).passed
    assert not gate.night(result([0.3], experiment="b")).passed
    gate.folder = tmp_path / "elsewhere"
    with pytest.raises(InputError, match="is lost or empty.* --start"):
        gate.night(result([0.5]))
    assert gate.night(result([0.5]), start=True).passed


@pytest.mark.parametrize("low, high", [(0.6, 0.8), (0.97, 1.0)])
def test_an_implausible_rise_is_pointed_out_and_is_no_baseline_until_accepted(gate, low, high):
    gate.night(result([low]))
    assert all("rise" in kinds(gate.night(result([high]))) for _ in range(10))
    assert gate.night(result([low])).passed and gate.night(result([high])).passed
    with pytest.raises(InputError, match="no regression to accept"):
        gate.accept()
    gate.accept("cnn")
    assert "rise" not in kinds(gate.night(result([high])))
    assert not gate.night(result([low])).passed


def test_a_runs_findings_are_stored_as_facts_and_a_new_one_is_pointed_out(gate):
    old, new = (
        unchecked("speed", "machine", machine="m"),
        warning("failed", "run", seed=1, reason="r"),
    )
    assert "new" not in kinds(gate.night(result([0.9] * 2, findings=(old,))))
    verdict = gate.night(result([0.9] * 2, findings=(old, new)))
    assert verdict.passed and verdict.rows[0].findings[:2] == [old, new]
    for write in (writers.terminal, writers.markdown, writers.junit):
        assert "seed 1: r" in write(verdict) and "failed did not come up on 2026" in write(verdict)
    assert "new" not in kinds(gate.night(result([0.9] * 2, findings=(old, new))))
