import math
import random
import re
import tracemalloc

import pytest

from dalisuite.checks import printed

README = "accuracy ([0-9.]+)"


@pytest.fixture
def read(tmp_path):
    def values(text, pattern=README, curve="accuracy"):
        (tmp_path / "output.txt").write_text(text)
        curves = printed.read_printed(tmp_path / "output.txt", pattern)
        return [point.value for point in curves[curve].values()]

    return values


@pytest.mark.parametrize(
    "pattern", [README, README + " of", r"accuracy (?P<a>\d\.\d+)", r"[(a]ccuracy (\S+)"]
)
@pytest.mark.parametrize("word", ["nan", "NaN", "-inf", "Infinity", "1e-05", "9.35E-01", "0.5"])
def test_the_last_number_is_read_whole_whatever_it_is(read, pattern, word):
    found = read(f"accuracy 0.9 of all\naccuracy {word} of all\n", pattern)
    assert found == pytest.approx([0.9, float(word)], nan_ok=True)


@pytest.mark.parametrize(
    ("text", "pattern", "expected"),
    [
        ("accuracy information\naccuracy 0.5.\n", README, [0.5]),
        ("accuracy 93.5 %\raccuracy \x1b[1m94%\x1b[0m", README, [0.935, 0.94]),
        ("accuracy 93.5%", r"accuracy (\d+)", [0.935]),
        ("accuracy 0.935", r"accuracy (\d\.\d)", [0.935]),
        ("Test (all)\n0.5\nTrain\n0.7", r"^Test \(all\)\n(.*)$", [0.5]),
        ("score unknown", "score (.*)", [math.nan]),
        ("loss 3\nacc 1", r"loss|acc (\d)", [1]),
    ],
)
def test_ways_to_print_a_score(read, text, pattern, expected):
    assert read(text, pattern) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("accuracy 0.5 on 10,000", README + r" on (?P<samples>[\d,]+)"),
        ("10000 images: accuracy 0.5", r"(?P<samples>\d+) images: " + README),
    ],
)
def test_the_score_is_the_first_group_other_than_samples(read, text, pattern):
    assert (read(text, pattern), read(text, pattern, "samples")) == ([0.5], [10_000])


def test_blocks_give_what_the_whole_text_gives(read, monkeypatch):
    monkeypatch.setattr(printed, "_BLOCK", 50)
    monkeypatch.setattr(printed, "_LONGEST_MATCH", 20)
    draw = random.Random(0)
    for _ in range(200):
        parts = [["x" * draw.randrange(200), "\n", f"acc\n0.{n}\n"] for n in range(40)]
        text = "".join(map(draw.choice, parts))
        for pattern in (r"acc\n([\d.]+)", r"^acc\s+(.+)$"):
            assert read(text, pattern) == [*map(float, re.findall(pattern, text, re.MULTILINE))]


def test_memory_does_not_grow_with_the_output(tmp_path, monkeypatch):
    monkeypatch.setattr(printed, "_BLOCK", 1 << 16)
    monkeypatch.setattr(printed, "_MOST_POINTS", 100)
    text = "accuracy 0.1\n" * 20_000 + "x" * 10_000_000 + " accuracy 0.2"
    (tmp_path / "output.txt").write_text(text)
    tracemalloc.start()
    curve = printed.read_printed(tmp_path / "output.txt", README)["accuracy"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000 and curve[20_001].value == 0.2
