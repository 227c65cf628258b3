"""A user's mistakes are reported in one message, with their file and line, before training."""

import re

import pytest
from working import OWN, QUICK, Folder

MISTAKES = """\
from flax import linen, nnx
from nvidia.dali import fn, types


class NoRngs(nnx.Module):
    def __init__(self, shape, num_classes):
        pass


class TooWide(linen.Module):
    num_classes: int

    @linen.compact
    def __call__(self, images, train):
        return linen.Dense(11)(images.reshape(len(images), -1))


class Leaky(linen.Module):
    num_classes: int

    @linen.compact
    def __call__(self, images, train):
        x = linen.Dense(self.num_classes)(images.reshape(len(images), -1))
        return linen.BatchNorm(use_running_average=False)(x)


class Raises(linen.Module):
    num_classes: int

    def __call__(self, images, train):
        return images.reshape(3, 3)


def to_float(images):
    return fn.cast(images, dtype=types.FLOAT)
"""
SCRIPT = {"dataset": "digits", "script": f"{OWN}/nearest_mean.py"}
CASES = {
    "name": ({**QUICK, "model": "mine.py:TooWde"}, "no mine.py:TooWde; did you mean 'TooWide'"),
    "signature": ({**QUICK, "model": "mine.py:NoRngs"}, "mine.py line 5, .*argument 'rngs'"),
    "shape": ({**QUICK, "model": "mine.py:TooWide"}, r"line 10, .*\(2, 11\); return .*\(2, 10\)"),
    "leak": ({**QUICK, "model": "mine.py:Leaky"}, "mine.py line 18, .*padding would leak"),
    "error": ({**QUICK, "model": "mine.py:Raises"}, "mine.py line 31, .*cannot reshape"),
    "syntax": ({**QUICK, "model": "imports.py:Net"}, "layers.py line 2, .*SyntaxError"),
    "augment": ({**QUICK, "augment": "mine.py:to_float"}, "mine.py line 34, .*uint8"),
    "flag": ({**SCRIPT, "args": ["--absent"]}, "ended with code 2: .*unrecognized arguments"),
    "tag": (
        {**SCRIPT, "args": ["--tag", "acc"]},
        r"^tag: no curve is named test/accuracy.*\(.*acc",
    ),
    "percent": ({**SCRIPT, "args": ["--scale", 100]}, "^tag: .*log a share from 0 to 1"),
    "nan": ({**SCRIPT, "args": ["--scale", "nan"]}, "^non-finite: test/accuracy is nan"),
    "skipping": ({**SCRIPT, "args": ["--skip", 3]}, "^samples: scored 600 of 603"),
    "floor": ({**SCRIPT, "min_accuracy": 0.99}, "^floor: "),
}
DOUBTFUL = {**QUICK, "model": f"{OWN}/shapes.py:Softmax", "augment": "tilt.py:tilt"}
TILT = """
    import random
    from nvidia.dali import fn
    def tilt(images):
        return fn.rotate(images, angle=random.uniform(-9, 9), keep_size=True)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    experiments = {name: case[0] for name, case in CASES.items()} | {"doubtful": DOUBTFUL}
    folder = Folder(tmp_path_factory.mktemp("own"), experiments)
    folder.write("tilt.py", TILT)
    folder.write("mine.py", MISTAKES)
    folder.write("imports.py", "from layers import Net")
    folder.write("layers.py", "\nclass Net(:")
    folder.run(code=1)
    return folder


@pytest.mark.parametrize("case", CASES)
def test_a_mistake_is_named(folder, case):
    reason = folder.rows()[case]["reason"]
    assert re.search(CASES[case][1], reason), reason
    assert "Traceback" not in (folder.path / f"logs/train/{case}/seed-0.log").read_text()
    assert not folder.has_checkpoint(case)


def test_a_run_under_its_floor_is_not_trained_again(folder):
    assert folder.planned().isdisjoint({"floor", "tag"})


def test_what_the_trials_doubt_stands_in_the_row(folder):
    warnings = folder.rows()["doubtful"]["warnings"]
    assert "softmax: the model returns" in warnings and "drawn-once: the augmentation" in warnings
