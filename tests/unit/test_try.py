"""The stacks that `try` makes of its words, the search of `bisect`, and where two runs part."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalisuite.cli import trials  # noqa: F401
from dalisuite.cli.parser import run_command
from dalisuite.config.planner import Planner
from dalisuite.config.resolving import resolve
from dalisuite.environments.images import choose_image
from dalisuite.errors import InputError
from dalisuite.reports.plots import beside_the_first
from dalisuite.trials import axes
from dalisuite.trials.assessing import Assessment
from dalisuite.trials.bisection import Search, narrow
from dalisuite.trials.divergence import first_divergence
from dalisuite.trials.presenting import Tried
from dalisuite.trials.stacks import TRIALS, Stack, planner_of


def try_stacks(words):
    run_command(["try", *words])


def stacks_of(words):
    return [tuple(map(str, each)) for each in axes.grid(axes.axes_of(map(axes.package, words)))]


def test_a_package_named_twice_is_an_axis():
    assert stacks_of(["DALI==2.3.0", "jax==0.9.2", "nvidia_dali_cuda130", "Jax == 0.9.2"]) == [
        ("nvidia-dali-cuda120==2.3.0", "jax==0.9.2"),
        ("nvidia-dali-cuda130", "jax==0.9.2"),
    ]


@pytest.mark.parametrize(
    "words, message",
    [
        (["jax=0.9"], "is not a requirement"),
        (["jax @ file:///wheels/jax.whl"], "neither a git commit nor a wheel"),
        (["jax @ flax-1.0-py3-none-any.whl"], "that wheel holds flax"),
        (["jax @ git+https://me:word@example.org/jax"], "holds a login"),
        (["jax\n--index-url x"], "is not a requirement"),
        ([f"{name}=={v}" for name in "abc" for v in range(5)], "125 stacks"),
    ],
)
def test_bad_requirements_are_refused(words, message):
    with pytest.raises(InputError, match=message):
        stacks_of(words)


def test_each_stack_has_a_plain_folder_of_its_own():
    folders = [Stack([text]).folder for text in ("jax<1", "jax>1", "jax==1", "jax==1.*", "jax")]
    assert len(set(folders)) == 5 and {folder.parent for folder in folders} == {TRIALS}
    assert not set("<>=*") & set("".join(map(str, folders)))


def test_a_long_stack_gets_a_short_name_of_its_own():
    wheels = [f"{'deep/' * 9}{side}/team-1.0-py3-none-any.whl" for side in ("old", "new")]
    commit = f"team @ git+https://example.org/a/team@{'0123456789' * 4}"
    names = [Stack(words).name for words in ([wheels[0]], [wheels[1]], [commit], ["jax==1"] * 40)]
    assert len(set(names)) == 4 and max(map(len, names)) <= 60
    assert names[0].startswith("team-1.0.whl #") and names[2].startswith("team @ team@01234567 #")


def test_a_file_is_never_taken_for_a_package(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "needs").write_text("einops")
    (tmp_path / "team").mkdir()
    (tmp_path / "team/pyproject.toml").touch()
    assert stacks_of(["requirements.txt", "uv.lock"]) == [("-r requirements.txt",), ("-r uv.lock",)]
    for word, message in {"needs": "is a file here", "team": "a project's folder"}.items():
        with pytest.raises(InputError, match=message):
            try_stacks([word])
    with pytest.raises(InputError, match="images.packages.flax: needs is a file here"):
        choose_image("flax", "cpu", None, ["needs"])


def test_every_kind_of_choice_is_an_axis_and_paths_count_from_here(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("a.txt", "a.yaml", "b.yaml", "own.sif"):
        (tmp_path / name).touch()
    try_stacks(
        "--env A=1 -r a.txt --configfile a.yaml b.yaml jax --env=A=2 --image paxml=own.sif "
        "--directory work -n".split()
    )
    assert capsys.readouterr().out.splitlines()[1:] == [
        f"  jax -r ../a.txt --image paxml=../own.sif A={value}" for value in (1, 2)
    ]
    for words, message in {
        "--env A": "NAME=VALUE",
        "--env A-B=1": "cannot be a variable",
        "--image torch=own.sif": "flax=PATH",
        "--image flax=lost.sif": "does not exist",
    }.items():
        with pytest.raises(InputError, match=message):
            try_stacks(words.split())


@pytest.mark.parametrize(
    "device, given, flags",
    [
        ("cpu", {}, None),
        ("gpu", {}, "--xla_gpu_deterministic_ops=true"),
        ("gpu", {"XLA_FLAGS": "--a"}, "--a --xla_gpu_deterministic_ops=true"),
        ("gpu", {"XLA_FLAGS": "--xla_gpu_deterministic_ops=0"}, "--xla_gpu_deterministic_ops=0"),
    ],
)
def test_a_trial_on_a_gpu_asks_for_deterministic_operations(device, given, flags):
    locked = Planner(resolve({"device": device}), gpus=2)
    env = planner_of(Stack(env=given), locked).run("flax-cnn", 0).keys.env
    assert (env or {}).get("XLA_FLAGS") == flags
    assert not locked.config.experiments["flax-cnn"].env


def test_bad_usage_is_refused_and_a_dry_run_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="needs a requirement"):
        try_stacks([])
    with pytest.raises(InputError, match="one package's name"):
        run_command(["bisect", "jax==1", "--good=1", "--bad=2"])
    with pytest.raises(InputError, match="are both 1"):
        run_command(["bisect", "jax", "--good=1", "--bad=1.0"])
    try_stacks(["jax==1", "flax", "jax==2", "-n"])
    assert "jax==1 flax\n  jax==2 flax" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


@given(st.data())
def test_a_search_ends_on_neighbours_and_tries_few_versions(data):
    count = data.draw(st.integers(2, 70))
    first_bad = data.draw(st.integers(1, count - 1))
    unusable = data.draw(st.sets(st.integers(0, count))) - {0, count - 1}
    asked = []

    def is_bad(index):
        asked.append(index)
        return None if index in unusable else index >= first_bad

    good, bad = narrow(count, is_bad)
    assert good < first_bad <= bad and not {good, bad} & unusable
    assert set(range(good + 1, bad)) <= unusable
    assert len(asked) == len(set(asked)) <= count.bit_length() + len(unusable)


def test_a_search_names_no_release_as_the_cause_while_one_before_it_is_untested(capsys):
    search = Search.__new__(Search)
    search.package, search.trial = "jax", SimpleNamespace(changes=lambda *_: {})
    outcomes = {1: "identical", 2: "uninstallable", 3: "failed"}
    search.steps = {v: Tried(Stack(), [Assessment("e", outcomes[v], [])]) for v in outcomes}
    assert search._conclude([1, 2, 3]) == 1
    last = capsys.readouterr().out.splitlines()[-1]
    assert last == "FAIL: the first bad release of jax is 3 or one of 2, which could not be tested"


def run_with(folder, data="aaaa", losses="aaaa", initial="i", final="f", test="t"):
    folder.mkdir()
    lines = [f"{batch * 8} {loss * 8}\n" for batch, loss in zip(data, losses, strict=True)]
    (folder / "steps.txt").write_text("".join(lines))
    digests = {"initial_weights": initial, "final_weights": final, "evaluation": {"test": test}}
    record = SimpleNamespace(digests={"format_version": 1, "steps": "steps.txt", **digests})
    run = SimpleNamespace(keys=SimpleNamespace(is_program=False))
    return SimpleNamespace(folder=folder, record=record, run=run, last=lambda *_: 0.9)


@pytest.mark.parametrize(
    "change, place",
    [
        ({}, None),
        ({"data": "aabb", "losses": "aabb"}, "the data that DALI delivered, at step 3"),
        ({"data": "aaab", "losses": "abbb"}, "the arithmetic, at step 2"),
        ({"initial": "j", "losses": "bbbb"}, "the initial weights"),
        ({"final": "g"}, "the arithmetic, by step 4"),
        ({"test": "u"}, "the data that DALI delivered for evaluation"),
        (
            {"data": "", "losses": ""},
            "a place unknown, since a run's steps.txt is missing or cut off",
        ),
    ],
)
def test_the_earliest_difference_gets_the_blame(tmp_path, change, place):
    found = first_divergence(run_with(tmp_path / "old"), run_with(tmp_path / "new", **change))
    assert (found and found.place) == place


@pytest.mark.parametrize("count", [0, 1, 7, 8, 20])
def test_every_stack_is_named_on_a_chart_beside_the_locked_one(count):
    run = SimpleNamespace(curve=lambda split, metric: {1: SimpleNamespace(value=0.5)})
    others = [f"stack {number}" for number in range(count)]
    charts = beside_the_first({name: [run] for name in ["locked", *others]}, "test")
    labels = [[line.label for line in c.lines] for c in charts if c.title == "test loss"]
    assert {first for first, *_ in labels} == {"locked"}
    assert [label for _, *rest in labels for label in rest] == others
