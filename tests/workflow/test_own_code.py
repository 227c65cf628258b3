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
FAULTY = {**QUICK, "model": "faulty.py:Net", "augment": "tilt.py:tilt", "min_accuracy": 0}
FAULTY |= {"inputs": ["scale.txt", "private"], "accept": ["chance"]}
KINDS = ["softmax", "statistics", "unnamed-file", "drawn-once", "unseeded", "fixed-seed"]
FILES = {
    "faulty.py": """
        from flax import nnx
        from shapes import NeverLearnsStatistics
        SCALE = float(open("scale.txt").read())
        print(open(".env").read().count("="), len(open("private/patients.csv").read()))
        class Net(NeverLearnsStatistics):
            def __call__(self, images):
                return nnx.softmax(SCALE * super().__call__(images))
    """,
    "tilt.py": """
        import os, random
        from nvidia.dali import fn
        MOST = float(open("angle.txt").read())
        def tilt(images):
            angle = fn.random.uniform(range=[-MOST, MOST], seed=1) + random.random()
            angle += int.from_bytes(os.urandom(4), "big") / 2**29
            return fn.rotate(images, angle=angle, keep_size=True)
    """,
    "scale.txt": "2",
    "angle.txt": "9",
    ".env": "PASSWORD=made-up",
    "private/patients.csv": "name,diagnosis",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    experiments = {name: case[0] for name, case in CASES.items()} | {"faulty": FAULTY}
    folder = Folder(tmp_path_factory.mktemp("own"), experiments)
    folder.bring("shapes.py")
    for name, text in FILES.items():
        folder.write(name, text)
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


def test_the_model_holds_only_its_sources_and_the_files_that_are_named(folder):
    code = folder.run_folder("faulty") / "model/code"
    assert {file.name for file in code.rglob("*")} == {"faulty.py", "shapes.py", "scale.txt"}
    assert "reads .env, private/patients.csv, which model/" in folder.rows()["faulty"]["reason"]


def test_each_fault_fails_the_run_until_it_is_accepted_and_that_trains_nothing(folder, tmp_path):
    row = folder.rows()["faulty"]
    assert row["status"] == "fail" and all(f"{kind}: " in row["reason"] for kind in KINDS)
    other = folder.copy(tmp_path)
    other.config["select"] = ["faulty"]
    other.change("faulty", accept=["chance", *KINDS])
    before = other.ages("results/runs/faulty/seed-0/model/*")
    other.run()
    row = other.rows()["faulty"]
    assert row["status"] == "pass" and all(f"{kind}: " in row["warnings"] for kind in KINDS)
    assert before and other.ages("results/runs/faulty/seed-0/model/*") == before
