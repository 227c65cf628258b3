"""Real trials of wheels, commits, files, variables and images."""

from pathlib import Path

import pytest
import yaml
from index import NAME, build_wheel, commit, publish
from working import Folder, table

from dalisuite.common.files import file_sha256
from dalisuite.config.planner import Planner
from dalisuite.config.resolving import resolve
from dalisuite.environments.build import ensure_image
from dalisuite.environments.images import choose_image
from dalisuite.formats import runs
from dalisuite.trials.assessing import judge_stacks
from dalisuite.trials.stacks import Stack, read_stack
from dalisuite.trials.trial import Trial, train

CONFIG = ("--configfile", "my.yaml")
SCRIPT = f"""
    import importlib.util, os, random, sys
    from tensorboard.summary import Writer

    accuracy = __import__("{NAME}").ACCURACY if importlib.util.find_spec("{NAME}") else 0.9
    logs = Writer(sys.argv[sys.argv.index("--logdir") + 1])
    logs.add_scalar("train/loss", random.random() if "--vary" in sys.argv else 1, 1)
    logs.add_scalar("test/accuracy", accuracy - float(os.environ.get("DROP", 0)), 1)
    logs.close()
"""
PROGRAM = {"dataset": "digits", "script": "train.py"}


@pytest.fixture
def index(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UV_INDEX", publish(tmp_path / "index", "0.1")["UV_INDEX"])
    return tmp_path / "index"


def test_try_runs_a_wheel_and_a_commit_with_a_file(tmp_path, index):
    folder = Folder(tmp_path, {"own": PROGRAM})
    folder.write("train.py", SCRIPT)
    publish(index, "1", name="helper")
    folder.write("requirements.txt", "helper")
    wheel = build_wheel(Path("my dist"), "1.0", "ACCURACY = 0.5")
    revision = commit(tmp_path / "team", "ACCURACY = 0.9")
    branch = f"{NAME} @ git+{(tmp_path / 'team').as_uri()}@main"
    done = folder.suite("try", wheel, branch, "-r", "requirements.txt", *CONFIG)
    assert done.returncode == 1, done.output[-6000:]
    rows = table(folder.results, "stacks")
    assert [row["outcome"] for row in rows] == ["identical", "regressed", "identical"], done.output
    assert "the difference began in" in rows[1]["reason"]
    recorded = {
        row["value"]
        for stack in (folder.results / "trials").iterdir()
        for row in table(stack, "provenance")
        if row["key"] == f"packages.{NAME}"
    }
    assert recorded == {f"1.0 (sha256 {file_sha256(wheel)[:12]})", f"commit {revision[:12]}"}
    assert all(f"{NAME} none -> {version}" in done.stdout for version in recorded)
    keep = yaml.safe_load(done.stdout.partition("add to your config:")[2].splitlines()[0])
    pins = ["helper==1", branch.replace("@main", f"@{revision}")]
    assert keep == {"images": {"packages": {"flax": pins}}}
    assert (folder.results / "stacks.html").read_text().count("<svg") == 2


def test_try_runs_a_variable_and_a_package_in_an_own_image_and_doubts_its_baseline(tmp_path, index):
    unscored = {**PROGRAM, "accuracy_tag": None, "args": ["--vary"]}
    folder = Folder(tmp_path, {"own": PROGRAM, "varies": unscored})
    folder.write("train.py", SCRIPT)
    own = ensure_image(choose_image("flax", "cpu", None))
    publish(index, "0.2", "ACCURACY = 0.8", "Requires-Dist: numpy\n")
    done = folder.suite("try", NAME, "--env", "DROP=0.3", "--image", f"flax={own}", *CONFIG)
    assert f"changes in the flax image: {NAME} none -> 0.2\n" in done.stdout, done.output[-6000:]
    _, _, steady, varies = table(folder.results, "stacks")
    assert steady["outcome"] == "regressed" and "0.9000 -> 0.5000" in steady["reason"], done.output
    assert (varies["outcome"], varies["test_accuracy"]) == ("equivalent", "")
    assert varies["reason"].startswith("the baseline does not repeat")
    assert "repeat" not in steady["reason"] and "locked stack does not repeat" in done.stdout
    (place,) = (folder.results / "trials").glob(f"{NAME}*")

    crashed = place / "runs/own/seed-0"
    (crashed / runs.RECORD).unlink()
    runs.write_crash(crashed, runs.Cause.STAND_IN, "Pipeline has no such argument")
    trial = Trial(Planner(resolve(folder.config), 0), [], tmp_path)
    ((assessment,),) = judge_stacks(trial, Stack(), [read_stack(place)], ["own"])
    assert assessment.outcome == "untested" and assessment.is_undecided and not assessment.passed

    locked = choose_image("flax", "cpu", None).versions["optax"]
    search = ["optax", f"--good={locked}", "--bad=0.1", "--exact", *CONFIG]
    done = folder.suite("bisect", *search, "--config", "select=[varies]")
    assert done.returncode == 1 and "does not repeat its own results" in done.stdout

    kept = folder.results / "trials/locked/runs/own/seed-0/run.json"
    processor = runs.read_record(kept).made["from"]["processor"]
    kept.write_text(kept.read_text().replace(processor, "an older one"))
    train(Trial(trial.locked, CONFIG, tmp_path), [(Stack(), ["own"])])
    assert runs.read_record(kept).made["from"]["processor"] == processor
