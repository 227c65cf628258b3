import re

import pytest
from working import CHECKOUT, suite

from dalisuite.config.files import read_config
from dalisuite.config.keys import (
    Bench,
    Dataset,
    Images,
    Packages,
    Preprocess,
    Program,
    Root,
    Training,
)
from dalisuite.config.planner import Planner
from dalisuite.config.resolving import resolve
from dalisuite.errors import InputError

ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))


def program(**settings):
    return {"experiments": {"flax-example": settings}}


def cnn(**settings):
    return {"experiments": {"flax-cnn": settings}}


@pytest.mark.parametrize(
    "config, message",
    [
        ({"selct": []}, "unknown key 'selct'; did you mean 'select'"),
        (cnn(batchsize=3), "flax-cnn: unknown key 'batchsize'; did you mean 'batch_size'"),
        (cnn(preprocess={"crops": 3}), "did you mean 'crop'"),
        ({"select": ["flax-cn"]}, "no experiment 'flax-cn'; did you mean 'flax-cnn'"),
        ({"select": []}, "config.select"),
        (cnn(dataset="mnst"), "did you mean 'mnist'"),
        (cnn(devices=3), "200 does not divide among 3"),
        (cnn(epochs=0), "epochs: should be greater than or equal to 1, and is 0"),
        (cnn(epochs=1.5), "epochs"),
        (cnn(epochs=True), "epochs"),
        (cnn(preprocess=3), "preprocess: give keys and their values"),
        ({"experiments": {"e": {}}}, "experiments.e.dataset: name the data set"),
        ({"experiments": {"e": {"script": "a.py", "validation": 0.1}}}, "name the data set"),
        (cnn(accept=["twin"]), "no kind 'twin' to accept; did you mean 'twins'"),
        (cnn(time_limit=90), "with its unit, as in 90m"),
        ({"time_limit": "0m"}, "give a time over 0"),
        (cnn(accept="crashed"), "'crashed' cannot be accepted"),
        (cnn(learning_rate=float("nan")), "learning_rate"),
        (cnn(min_accuracy=99), "min_accuracy"),
        (cnn(seeds=[1, 1]), "seeds"),
        (cnn(framework="paxml", model="mlp"), "paxml has no 'mlp'; choose from cnn, pooled-cnn"),
        (cnn(optimizer="lion"), "flax has no 'lion'; choose from adamw, sgd, muon"),
        (cnn(augment="rotate"), "or name your own as FILE.py:name"),
        (cnn(model="mine.py"), "or name your own as FILE.py:name"),
        (cnn(args=["--x"]), "`args` needs a `script`"),
        ({"experiments": {"flax-example": {"epochs": 2}}}, "a script does not read `epochs`"),
        (program(command=["a"]), "give either `command` or `script`"),
        (program(script=None, notebook="a.ipynb", args=["b"]), "only a script takes `args`"),
        (program(script="a.ipynb"), "a.ipynb is a notebook; name it under `notebook`"),
        (program(accuracy_pattern="(a"), "no regular expression"),
        (program(accuracy_pattern="a"), "that you want in a group"),
        (program(accuracy_pattern="(?P<samples>.*)"), "a group for the score"),
        (program(accuracy_tag=None), "`min_accuracy` needs an accuracy"),
        (program(tags={"loss": "a"}), "a curve is train, validation or test"),
        ({"env": {"A B": "c"}}, "cannot be a variable"),
        ({"env": {"HF_TOKEN": "c"}}, "export APPTAINERENV_HF_TOKEN"),
        (cnn(sweep={"lr": [1]}), "unknown key 'lr'"),
        (cnn(sweep={"epochs": []}), "give keys and their values"),
        (cnn(sweep={"seeds": [1, 2]}), "`seeds` must be the same"),
        (cnn(sweep={"epochs": [*range(40)], "steps": [*range(40)]}), "1,600 combinations"),
        (cnn(folds=1), "folds: should be greater than or equal to 2"),
        (cnn(folds=5, validation=0.1), "give either `folds` or `validation`"),
        (cnn(class_weights="equal"), "class_weights"),
        ({"datasets": {"x": {"train": "x", "group_pattern": "p[0-9]+"}}}, "in a group"),
        (cnn(processes=2, parallelism="pmap"), "several processes"),
        (cnn(preprocess={"crop": 64, "resize": 32}), "resize"),
        ({"experiments": {"../x": {"dataset": "mnist"}}}, "may hold only letters"),
        ({"datasets": {"x": {"size": [8, 8]}}}, "either `builtin` or `train`"),
        ({"datasets": {"x": {"train": "x", "storage_options": {"secret": "s"}}}}, "unknown key"),
    ],
)
def test_a_mistake_is_named(config, message):
    with pytest.raises(InputError, match=re.escape(message)):
        resolve(config)


def test_a_time_limit_is_in_seconds_and_the_top_level_gives_the_default():
    experiments = resolve({"time_limit": "1.5h", **cnn(time_limit="1m 30s")}).experiments
    assert (experiments["flax-cnn"].time_limit, experiments["flax-mlp"].time_limit) == (90, 5400)
    assert "time_limit" not in experiments["flax-cnn"].settings


def test_values_are_read_as_their_keys_mean_them():
    experiment = resolve(cnn(learning_rate="1e-3", steps="5", seeds=3)).experiments["flax-cnn"]
    assert (experiment.learning_rate, experiment.steps, experiment.seeds) == (0.001, 5, [3])
    assert "epochs" not in experiment.settings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_config_may_be_saved_in_any_usual_way(tmp_path, encoding):
    (tmp_path / "c.yaml").write_bytes("# café\r\nselect: [flax-cnn]\r\n".encode(encoding))
    done = suite("run", "-n", "--configfile", "c.yaml", cwd=tmp_path)
    assert done.returncode == 0 and set(re.findall("experiment=([^,]+)", done.output)) == {
        "flax-cnn"
    }


@pytest.mark.parametrize(
    "text, message",
    [
        ("device: cpu\ndevice: gpu\n", "line 2 gives 'device' a second time"),
        ("images:\n\tflavour: cpu\n", "not tabs"),
        ("", "holds no `key: value` lines"),
        ("experiments: &e {x: *e}", "the alias *e in line 1 refers to itself"),
        (ALIASES, "stand for over a million values"),
        ("select: " + "[" * 500 + "]" * 500, "nested more than 32 deep"),
        ("experiments: {flax-cnn: {model: 'absent.py:Net'}}", "absent.py does not exist"),
        ("experiments: {flax-cnn: {sweep: {epochs: [1]}}}", "a sweep ranks on validation data"),
        ("experiments: {flax-cnn: {keep: best}}", "`keep: best` chooses on validation data"),
        ("devise: cpu\n", "did you mean 'device'"),
        (
            "datasets: {mnist-x: {train: nowhere}}\nexperiments: {flax-cnn: {dataset: mnist-x}}",
            "nowhere",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_exits_2_with_one_message(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    done = suite("run", "--configfile", "c.yaml", cwd=tmp_path)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.output


@pytest.mark.parametrize("name", ["full.yaml", "starter.yaml"])
def test_the_shipped_configs_plan_runs(name):
    assert Planner(resolve(read_config(CHECKOUT / "config" / name)), gpus=0).runs


def test_a_sweep_names_each_combination_for_its_own_values():
    axes = {"learning_rate": ["1e-3", 0.01], "model_args.width": [8], "augment": ["a.py:f"]}
    config = resolve({"select": ["flax-cnn"], **cnn(sweep=axes, model_args={"depth": "1e-1"})})
    first, second = (config.experiments[name] for name in config.select)
    assert (first.learning_rate, second.learning_rate) == (0.001, 0.01)
    assert first.model_args == {"depth": 0.1, "width": 8}
    shorter = resolve({"select": ["flax-cnn"], **cnn(sweep={**axes, "learning_rate": 0.01})})
    assert shorter.select == config.select[1:]


def test_an_accent_late_in_a_long_file_is_read_rightly(tmp_path):
    (tmp_path / "c.yaml").write_text("# padding\n" * 30_000 + "train: vögel", "utf-8")
    assert read_config(tmp_path / "c.yaml") == {"train": "vögel"}


def test_words_stay_as_typed_and_numbers_are_numbers(tmp_path):
    (tmp_path / "c.yaml").write_text("""
    env: {A: 1.10, B: yes, TOKENIZERS_PARALLELISM: false}
    datasets: {d: {train: 007, classes: [001, no, 2], skip_bad: yes}}
    experiments:
      010: {dataset: d, script: a.py, args: [1.10, 010, 3:1, 0x1F, 2024_01, True, 5], env: {A: 0}}
      net: {dataset: d, steps: 1_000, learning_rate: .50, model_args: {a: 0.10, b: "0.10", c: [no]}}
    """)
    config = resolve(read_config(tmp_path / "c.yaml"))
    script, net = config.experiments["010"], config.experiments["net"]
    assert script.args == "1.10 010 3:1 0x1F 2024_01 True 5".split()
    assert net.env == {"A": "1.10", "B": "yes", "TOKENIZERS_PARALLELISM": "false"}
    assert script.env == net.env | {"A": "0"}
    assert config.datasets["d"].given() == {
        "train": "007",
        "classes": ["001", "no", 2],
        "skip_bad": True,
    }
    assert (net.steps, net.learning_rate) == (1000, 0.5)
    assert net.model_args == {"a": 0.1, "b": "0.10", "c": [False]}


def test_variables_name_a_run_and_secrets_stay_out_of_its_job(monkeypatch):
    def job():
        return Planner(resolve({}), gpus=0).job("flax-cnn", 0)

    plain = job()
    monkeypatch.setenv("APPTAINERENV_WANDB_API_KEY", "hush")
    monkeypatch.setenv("APPTAINERENV_PROXY", "http://me:hush@localhost")
    assert job() == plain
    monkeypatch.setenv("APPTAINERENV_XLA_FLAGS", "--assignment=1")
    assert (
        job()["variables"] == {"XLA_FLAGS": "--assignment=1"} and job()["hashes"] != plain["hashes"]
    )


def test_ascii_stays_as_it_is(tmp_path):
    for text in ("data/~{ab~}", "a+AOQ-b+AOQ-c"):
        (tmp_path / "c.yaml").write_text(f"train: {text}")
        assert read_config(tmp_path / "c.yaml") == {"train": text}


def test_every_key_is_documented():
    """Each has a row of its own kind's table: it stands in the first cell."""
    groups = {"": Root, "images.": Images, "images.packages.": Packages, "bench.": Bench}
    top = {prefix + key for prefix, group in groups.items() for key in group.model_fields}
    general, experiments = (CHECKOUT / "config/README.md").read_text().split("## Experiments")
    for keys, page in [
        (top - {"images", "images.packages", "bench"}, general),
        (["sweep", *Training.model_fields, *Program.model_fields], experiments),
        (Preprocess.model_fields, section("iterators", "Preprocess")),
        (Dataset.model_fields, section("own-images", "Keys")),
    ]:
        first_cells = " ".join(re.findall(r"^\|([^|]*)\|", page, re.MULTILINE))
        assert set(keys) - set(re.findall(r"`([\w.]+)`", first_cells)) == set()


def section(page, title):
    return (CHECKOUT / "docs" / f"{page}.md").read_text().split(f"# {title}\n")[1].split("\n## ")[0]


@pytest.mark.parametrize(
    "gpus, flavour, backends",
    [(0, "cpu", "cpu cpu cpu cpu"), (1, "cuda", "gpu cpu gpu gpu"), (2, "cuda", "gpu gpu gpu gpu")],
)
def test_auto_gives_each_run_the_backend_that_can_hold_it(gpus, flavour, backends):
    planner = Planner(resolve({"device": "auto"}), gpus)
    assert planner.images["flax"].flavour == flavour
    assert [run.backend for run in planner.runs[:4]] == backends.split()
