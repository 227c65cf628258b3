"""What is concluded from given figures."""

from dataclasses import replace

import pytest

from daliaudit.profiling import records, table
from daliaudit.profiling.advice import advise
from daliaudit.profiling.devices import Work
from daliaudit.profiling.records import Graph, Operator, Setting, Timing
from daliaudit.profiling.report import Loader, Profile

DECODER = Operator("fn.decoders.image", "a.py", 3, "cpu", 900, 0, could_run_on="mixed")
FLIP = Operator("fn.flip", "a.py", 4, "cpu", 100, 0)
SOURCE = Operator("fn.external_source", "a.py", 2, "cpu", 1000, 0, workers=0)
SCALING = [(1, 2, 1000), (2, 2, 2000), (4, 2, 4000), (8, 2, 4100), (8, 4, 4150)]


def timing(waited_s, **changes):
    """The program takes a millisecond for a sample."""
    second = Timing("", "p", samples=1000, seconds=1, waited_s=waited_s, cpu_s=1, began=5, ended=6)
    return replace(second, **changes)


def loader(timings, settings=SCALING, operators=(DECODER, FLIP), cores=8):
    tried = [Setting(*each) for each in settings]
    graph = Graph("", "a.py", 1, 32, cores, False, operators, 1000, tried)
    speed = records.speed(timings)
    return Loader(graph, speed, advise(graph, timings, speed))


@pytest.mark.parametrize(
    ("given", "words", "speed_up"),
    [
        (loader([timing(0.05)]), "The input is not your limit", None),
        (loader([timing(0.99)]), "Set num_threads=4,", 4),
        (loader([timing(0.5)]), "Set num_threads=2,", 2),  # then the step is the limit
        (loader([timing(0.99, process=str(n)) for n in range(4)]), "Set num_threads=2,", 2),
        (loader([timing(0.5, cpu_s=2)], SCALING[:2], cores=2), 'device="mixed"', None),
        (loader([timing(0.99)], [(1, 2, 1000), (2, 2, 1100)]), "a.py:3 is 90%", None),
        (loader([timing(0.9)], [(1, 2, 9000), (2, 2, 18000)]), "look outside", None),
        (
            loader([timing(0.5, calls_run=True)], [(8, 1, 2000), (8, 2, 2000)]),
            "Set prefetch_queue_depth=2,",
            2,
        ),
        (
            loader([timing(1)], [(1, 2, 10000)], [SOURCE, FLIP], cores=2),
            "parallel=True on it and py_num_workers=2",
            2,
        ),
        (
            loader([timing(1, cpu_s=0)], [(1, 2, 10000)], [replace(SOURCE, workers=1)], cores=4),
            "set py_num_workers=4",
            4,
        ),
    ],
)
def test_the_advice_follows_from_the_figures(given, words, speed_up):
    assert words in given.advice.message
    assert given.advice.speed_up == pytest.approx(speed_up)


def test_ranks_add_up_and_processes_in_turn_do_not():
    first, second = timing(0.2), timing(0.4, process="q")
    assert records.speed([first, second]) == records.Speed(2000, pytest.approx(0.3), 1, 2)
    in_turn = records.speed([first, replace(second, began=7, ended=8)])
    assert in_turn == records.Speed(1000, pytest.approx(0.3), 2, 1)
    assert records.speed([timing(0, samples=0)]) is None


def shown(waited_s, **changes):
    only = loader([timing(waited_s)], SCALING[:2])
    return table.show(Profile(only.speed, [only], **changes))


def test_the_table():
    assert shown(0.75).splitlines() == [
        "Pipeline at a.py:1, batches of 32: 1,000 samples/s, waiting 75% of 1.00 s",
        "",
        "  CPU µs/sample  share                      operator           line",
        "          900.0    90%  ██████████████████  fn.decoders.image  a.py:3",
        "          100.0    10%  ██                  fn.flip            a.py:4",
        "        1,000.0   100%                      their sum",
        "        1,000.0                             all run together",
        "",
        "  threads  queue depth  samples/s alone",
        "        1            2            1,000  ██████████            as in the program",
        "        2            2            2,000  ████████████████████",
        "",
        "  Advice: Set num_threads=2, and the program should run about 2.0 times as fast.",
        "",
        "daliaudit: input-bound. The program waits for its input 75% of the time.",
        "With no wait it would be at most 4.0 times as fast.",
    ]


def test_a_busy_machine_is_named():
    only = loader([timing(0.5)])
    busy = replace(only, graph=replace(only.graph, busy_share=0.8))
    assert "Other programs took 80% of the cores" in table.show(Profile(only.speed, [busy]))


def test_the_verdict():
    assert "daliaudit: not input-bound" in shown(0.05)
    assert "over 100 times as fast" in shown(1)
    assert "perhaps input-bound" in shown(0.5, is_in_background=True)


class Stream:
    """CUDA's, which needs a GPU."""

    is_done = False

    def query(self):
        return self.is_done


def test_a_draw_costs_only_the_time_after_cuda_has_finished(monkeypatch):
    stream = Stream()
    monkeypatch.setattr("daliaudit.profiling.devices._cuda_stream", lambda: stream)
    assert Work().idle_s(1, 3) == 0
    stream.is_done = True
    assert Work().idle_s(1, 3) == 2
