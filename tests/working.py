"""Working folders for tests that run the real workflow, on a few hundred digits."""

import contextlib
import csv
import json
import os
import re
import shutil
import signal
import subprocess
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

CHECKOUT = Path(__file__).resolve().parent.parent
DEFAULT_RUN = Path(os.environ.get("DALISUITE_DEFAULT_RUN", CHECKOUT))
"""The working folder of the default config, which `./suite test` brings up to date."""
RESULTS = DEFAULT_RUN / "results"
OWN = CHECKOUT / "tests" / "own"
"""Models and scripts as a user would write them."""
DIGITS = {"builtin": "mnist", "truncate_at": 603}
QUICK = {"dataset": "digits", "epochs": 2, "batch_size": 32, "min_accuracy": 0.3}


def slow(*values):
    """One case of a parametrised test that runs only with --slow."""
    return pytest.param(*values, marks=pytest.mark.slow)


def suite(*arguments, cwd=CHECKOUT, checkout=CHECKOUT, typed="", **variables):
    """Run `./suite`. The result's `output` holds both streams."""
    done = subprocess.run(
        [checkout / "suite", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **variables},
        input=typed,
        capture_output=True,
        text=True,
        timeout=3000,
    )
    done.output = done.stdout + done.stderr
    return done


def succeed(*arguments, **options):
    done = suite(*arguments, **options)
    assert done.returncode == 0, done.output[-6000:]
    return done


def run_tests(image, file, scratch, **variables):
    """Run a file of `in_image/` inside an image."""
    options = ["--confcutdir", "tests/in_image", "--import-mode=prepend", "-q", "--tb=short"]
    options += [f"--basetemp={scratch}", f"tests/in_image/{file}"]
    variables = {"DALISUITE_STAND_IN": "0", **variables}
    done = succeed("python", image, "-m", "pytest", *options, **variables)
    assert " passed" in done.stdout and " skipped" not in done.stdout


def table(results, name):
    with open(results / "tables" / f"{name}.tsv", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def copy_checkout(target):
    """The files of a fresh clone, with uncommitted edits."""
    parts = "src audit envs containers workflow config profiles benchmarks examples".split()
    for part in parts:
        shutil.copytree(
            CHECKOUT / part, target / part, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("suite", "Snakefile", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, target)
    return target


def draw_images(folder, counts, seed=0, contrast=60):
    """Class folders of 8x8 grey noise, each class brighter than the one before."""
    random = np.random.default_rng(seed)
    for label, (name, count) in enumerate(counts.items()):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            pixels = (random.integers(0, 120, (8, 8)) + contrast * label).astype(np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{index}.png")


def wait_until(condition, process, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, "the run ended first"
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def kill(process):
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Folder:
    def __init__(self, path, experiments, checkout=CHECKOUT, **config):
        self.path, self.checkout, self.results = path, checkout, path / "results"
        self.config = {
            "select": list(experiments),
            "device": "cpu",
            "datasets": {"digits": dict(DIGITS)},
            "experiments": {name: dict(settings) for name, settings in experiments.items()},
            **config,
        }
        path.mkdir(parents=True, exist_ok=True)
        self.save()

    def save(self):
        (self.path / "my.yaml").write_text(yaml.safe_dump(self.config))

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(textwrap.dedent(text))

    def bring(self, *names):
        """Copy files of `own/` here."""
        for name in names:
            shutil.copy(OWN / name, self.path)

    def change(self, experiment, **settings):
        self.config["experiments"][experiment] |= settings
        self.save()

    def copy(self, path):
        """The same working folder elsewhere, for a test to change as it likes."""
        shutil.copytree(self.path, path, symlinks=True, dirs_exist_ok=True)
        return Folder(path, checkout=self.checkout, **json.loads(json.dumps(self.config)))

    def planned(self):
        """The experiments that a run would start a job for."""
        return set(re.findall(r"wildcards: experiment=([\w.-]+)", self.run("-n").output))

    def suite(self, *arguments, **variables):
        return suite(*arguments, cwd=self.path, checkout=self.checkout, **variables)

    def run(self, *arguments, code=0, **variables):
        done = self.suite("run", *arguments, "--configfile", "my.yaml", **variables)
        assert done.returncode == code, done.output[-6000:]
        return done

    def run_on_a_terminal(self, *arguments):
        ours, theirs = os.openpty()
        command = [self.checkout / "suite", "run", *arguments, "--configfile", "my.yaml"]
        with subprocess.Popen(command, cwd=self.path, stdout=theirs, stderr=theirs):
            os.close(theirs)
            lines = []
            with open(ours) as terminal, contextlib.suppress(OSError):  # EIO at its end
                lines.extend(terminal)
        return "".join(lines)

    def start(self, *arguments, **variables):
        with open(self.path / "started.log", "w") as log:
            return subprocess.Popen(
                [self.checkout / "suite", "run", *arguments, "--configfile", "my.yaml"],
                cwd=self.path,
                env={**os.environ, **variables},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def rows(self):
        return {row["experiment"]: row for row in table(self.results, "accuracy")}

    def run_folder(self, experiment):
        return self.results / "runs" / experiment / "seed-0"

    def record(self, experiment):
        return json.loads((self.run_folder(experiment) / "run.json").read_text())

    def has_checkpoint(self, experiment):
        found = self.run_folder(experiment).glob("checkpoints/*")
        return any(re.fullmatch(r"checkpoint_[1-9]\d*", path.name) for path in found)

    def ages(self, pattern):
        return {path: path.stat().st_mtime_ns for path in self.path.glob(pattern)}
