"""Programs run as they are: commands, notebooks, the stand-in and the audit."""

import json
import re

import jupytext
import pytest
from working import DIGITS, Folder, table

from dalisuite.checks.evidence import read_evidence
from dalisuite.formats.plans import read_plan
from dalisuite.trials.divergence import first_divergence

READING = {"dataset": "png", "devices": 2, "accuracy_pattern": r"accuracy: ([\d.]+)"}
BARE = {"dataset": "png", "accuracy_tag": None}
NOTEBOOK = """
    # %% [markdown]
    # # A <script>alert(1)</script> title
    # %%
    import os
    from helper import share
    print("in", os.path.basename(os.getcwd()), os.environ["SEED"], os.listdir(os.environ["DATA"]))
    # %%
    !python -c "print('score', open('score.txt').read())"
    # %%
    x = 1
    share(int(os.environ["PARTS"]))
"""
PHASES = """
    import sys
    from tensorboard.summary import Writer
    logs = Writer(sys.argv[1])
    for phase in ([0.7, 0.8, 0.97], [0.6, 0.5]):
        for step, accuracy in enumerate(phase):
            logs.add_scalar("acc", accuracy, step)
            logs.add_scalar("cost", 1 - accuracy, step)
    logs.close()
"""
# With this, DALI is like a version whose pipelines get their device in some other way.
OTHER_DALI = """
    from nvidia.dali import Pipeline
    Pipeline.__init__ = getattr(Pipeline.__init__, "__wrapped__", Pipeline.__init__)
"""
JITTED = "import jax\n@jax.jit\ndef f(x):\n    return x.reshape(7)\nf(jax.numpy.ones(2))"
CHILD = "import subprocess; subprocess.run(['python', 'lacking.py'], check=True)"


def reading(image, *faults, **more):
    return {**READING, "framework": image, "command": ["python", "reading.py", *faults], **more}


def notebook(parts):
    env = {"SEED": "{seed}", "DATA": "{test}", "PARTS": parts}
    return {
        "dataset": "png",
        "notebook": "my notes/a.ipynb",
        "env": env,
        "accuracy_pattern": "score (.*)",
    }


EXPERIMENTS = {
    "sound": reading("flax"),
    "unwatched": reading("flax", watch=False),
    "loses": reading("paxml", "loses", "copies"),
    "twins": reading("flax", "twins"),
    "half": reading("flax", "half", "copies"),
    "untested": reading("flax", "untested"),
    "own-reader": reading("flax", "own-reader"),
    "shell-line": {**BARE, "notebook": "shell.py"},
    "notebook": notebook(2),
    "broken-notebook": notebook(0),
    "phases": {
        "dataset": "png",
        "command": ["python", "phases.py", "{logdir}"],
        "tags": {"test/accuracy": "acc", "train/loss": "cost"},
        "min_accuracy": 0.9,
    },
    "words": {**BARE, "command": ["bash", "say.sh", "a  b", "$HOME;", "{other}", "{seed}"]},
    "jitted": {**BARE, "script": "jitted.py"},
    "child": {**BARE, "command": ["python", "-c", CHILD]},
    "no-command": {**BARE, "command": "python train.py"},
    "misfit": reading("flax", env={"PYTHONPATH": "other"}),
    "off": reading("flax", env={"DALISUITE_STAND_IN": 0}),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    datasets = {"png": {**DIGITS, "encoding": "png"}}
    folder = Folder(tmp_path_factory.mktemp("programs"), EXPERIMENTS, datasets=datasets)
    folder.bring("reading.py")
    files = {"phases.py": PHASES, "jitted.py": JITTED, "lacking.py": "\nimport no_such_package"}
    files |= {
        "say.sh": 'printf "[%s]" "$@"',
        "shell.py": "# %%\n!nvidia-smi --no-such-flag\n# %%\n%%time\n!python lacking.py",
        "my notes/score.txt": "0.75",
        "my notes/a.py": NOTEBOOK[1:],
    }
    for name, text in {**files, "my notes/helper.py": "def share(n):\n    return 1 / n"}.items():
        folder.write(name, text)
    folder.write("other/sitecustomize.py", OTHER_DALI)
    saved = jupytext.read(folder.path / "my notes/a.py")
    saved.metadata.kernelspec = {"name": "a-kernel-of-theirs", "display_name": "Theirs"}
    jupytext.write(saved, folder.path / "my notes/a.ipynb")
    folder.before = folder.ages("my notes/**/*")
    folder.run(code=1)
    return folder


def output(folder, name):
    return (folder.run_folder(name) / "output.txt").read_text()


def audit(folder, name):
    rows = [row for row in table(folder.results, "data_audit") if row["experiment"] == name]
    return [(row["split"], int(row["missing"]), int(row["repeated"])) for row in rows]


def kinds(folder, name, column):
    return sorted(set(re.findall(r"(?:^|; )([\w-]+): ", folder.rows()[name][column])))


def test_a_program_for_gpus_runs_on_the_cpu_and_its_row_says_so(folder):
    row = folder.rows()["sound"]
    assert (row["status"], row["backend"]) == ("pass", "cpu") and float(row["test_accuracy"]) > 0.5
    assert row["unchecked"] == "incomplete, samples, gpu"
    assert output(folder, "sound").count("stands in") == 1
    assert folder.rows()["off"]["status"] == "fail" and "stands in" not in output(folder, "off")


def test_a_score_that_shows_the_padding_to_be_left_out_needs_no_warning(folder):
    assert audit(folder, "sound") == [("train", 0, 37), ("train", 0, 37), ("test", 0, 37)]
    assert folder.rows()["sound"]["warnings"] == ""


def test_a_program_may_read_the_test_split_without_dali(folder):
    row = folder.rows()["own-reader"]
    assert row["status"] == "pass" and "audit" in row["unchecked"], row["reason"]


def test_a_row_has_the_speed_of_its_training(folder):
    timing = folder.record("sound")["timing"]
    assert 0 < timing["input_wait_share"] <= 1 and timing["train_s"] < timing["wall_s"]
    assert 0 < timing["images_per_s"] * timing["train_s"] <= 2 * 640 + 1


def test_drift_in_training_is_a_warning_and_copies_in_the_score_are_a_fault(folder):
    row = folder.rows()["loses"]
    assert kinds(folder, "loses", "warnings") == ["epoch"]
    assert "`pad_last_batch=True`" in row["warnings"] and "(reading.py:21)" in row["warnings"]
    assert any(missing for _, missing, _ in audit(folder, "loses"))
    assert row["reason"].startswith("padding: a pass over test adds 37 copies to its 603 samples")


def test_a_shard_that_is_read_twice_fails_the_row(folder):
    assert kinds(folder, "twins", "reason") == ["shards"]
    assert audit(folder, "twins")[0] == ("train", 302, 339)


def test_watching_changes_no_weight_and_can_be_turned_off(folder):
    (weights,) = {re.search("weights .*", output(folder, n))[0] for n in ("sound", "unwatched")}
    assert weights not in output(folder, "twins")
    assert "audit" in folder.rows()["unwatched"]["unchecked"] and not audit(folder, "unwatched")


def test_a_difference_between_two_programs_is_traced_to_their_data(folder):
    planned = read_plan(folder.results).runs
    runs = {run.experiment: read_evidence(folder.results, run) for run in planned}
    assert "the data that DALI" in first_divergence(runs["sound"], runs["twins"]).place
    assert first_divergence(runs["sound"], runs["unwatched"]) is None


def test_a_notebook_runs_in_its_folder_and_stays_as_it_was(folder):
    assert folder.rows()["notebook"]["test_accuracy"] == "0.75"
    assert re.search("in my notes 0 .*data.mdb", output(folder, "notebook"))
    assert folder.ages("my notes/**/*") == folder.before
    assert folder.record("notebook")["read_files"].keys() == {
        "my notes/helper.py",
        "my notes/score.txt",
    }


@pytest.mark.parametrize("name, text", [("notebook", "score 0.75"), ("broken-notebook", "by zero")])
def test_the_report_links_to_the_executed_notebook(folder, name, text):
    page = f"runs/{name}/seed-0/executed.html"
    assert f'href="{page}"' in (folder.results / "report.html").read_text()
    shown = (folder.results / page).read_text()
    assert text in shown and "<script" not in shown
    assert text in json.dumps(json.loads((folder.run_folder(name) / "executed.ipynb").read_text()))


@pytest.mark.parametrize(
    "name, reason",
    [
        ("broken-notebook", "a.ipynb cell 4 line 2, my notes/helper.py line 2: ZeroDivisionError"),
        ("shell-line", "^crashed: lacking.py line 2: ModuleNotFoundError"),
        ("half", "padding: its readers cover 301 of the 603 samples of test"),
        ("untested", "^overlap: it reports a test score, but reads the training split and never"),
        ("jitted", "crashed: jitted.py line 4: TypeError: cannot reshape"),
        ("child", "lacking.py line 2: ModuleNotFoundError: .*`images.packages`"),
        ("misfit", "stand-in for the GPU does not fit DALI 2"),
        ("off", "reading.py line 33: RuntimeError: .*CUDA is not available"),
        ("no-command", "no command 'python train.py'"),
        ("phases", "^floor: test accuracy 0.5 is under 0.9$"),
    ],
)
def test_a_failure_has_its_own_reason(folder, name, reason):
    assert re.search(reason, folder.rows()[name]["reason"]), folder.rows()[name]["reason"]


def test_a_programs_own_tags_fill_the_curves(folder):
    rows = [row for row in table(folder.results, "curves") if row["experiment"] == "phases"]
    assert [row["value"] for row in rows if row["metric"] == "loss"] == ["0.4", "0.5"]


def test_a_command_gets_its_words_and_needs_no_accuracy(folder):
    assert output(folder, "words") == "[a  b][$HOME;][{other}][0]"
    assert folder.rows()["words"]["status"] == "pass"
    assert folder.record("words")["read_files"].keys() == {"say.sh"}
