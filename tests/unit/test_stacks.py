from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from index import NAME, publish
from packaging.version import Version

from dalisuite.cli import trials as commands
from dalisuite.errors import InputError
from dalisuite.plan.config import resolve
from dalisuite.plan.planner import Planner
from dalisuite.runtime import cache, link_packages, resolver
from dalisuite.runtime.images import choose_image
from dalisuite.runtime.installers import uv_reason
from dalisuite.trials import axes
from dalisuite.trials.bisection import narrow
from dalisuite.trials.divergence import first_divergence
from dalisuite.trials.stacks import TRIALS, Stack, planner_of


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
            commands.try_stacks([word])
    with pytest.raises(InputError, match="images.packages.flax: needs is a file here"):
        choose_image("flax", "cpu", None, ["needs"])


def test_every_kind_of_choice_is_an_axis_and_paths_count_from_here(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("a.txt", "a.yaml", "b.yaml", "own.sif"):
        (tmp_path / name).touch()
    commands.try_stacks(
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
            commands.try_stacks(words.split())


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
    job = planner_of(Stack(env=given), locked).job("flax-cnn", 0)
    assert job["given"].get("env", {}).get("XLA_FLAGS") == flags
    assert "env" not in locked.settings("flax-cnn")


def test_bad_usage_is_refused_and_a_dry_run_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="needs a requirement"):
        commands.try_stacks([])
    with pytest.raises(InputError, match="one package's name"):
        commands.bisect(["jax==1", "--good=1", "--bad=2"])
    with pytest.raises(InputError, match="are both 1"):
        commands.bisect(["jax", "--good=1", "--bad=1.0"])
    commands.try_stacks(["jax==1", "flax", "jax==2", "-n"])
    assert "jax==1 flax\n  jax==2 flax" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


def test_an_image_of_ones_own_takes_no_packages():
    with pytest.raises(InputError, match="has no lock"):
        choose_image("flax", "cpu", "docker://example", ["einops"])


def test_releases_come_in_order_and_without_previews(tmp_path, monkeypatch):
    for version in ("0.9", "1.0", "1.2", "1.9.post1", "1.10", "2.0rc1", "2.0", "2.1"):
        monkeypatch.setenv("UV_INDEX", publish(tmp_path, version)["UV_INDEX"])
    image = choose_image("flax", "cpu", None)
    found = resolver.releases_between(image, NAME, Version("1.0"), Version("2.1"))
    assert list(map(str, found)) == ["1.2", "1.9.post1", "1.10", "2.0"]
    assert str(resolver.newest(image, NAME)) == "2.1"


def test_local_builds_post_releases_and_nightlies_are_releases_too(tmp_path, monkeypatch):
    versions = "1.0 1.0+cu12 1.0+cu13 1.0.post1 1.0.post2 1.1.dev1 1.1.dev2 1.1 1.1+cu12".split()
    for version in versions:
        monkeypatch.setenv("UV_INDEX", publish(tmp_path, version)["UV_INDEX"])
    image = choose_image("flax", "cpu", None)

    def between(low, high):
        return list(map(str, resolver.releases_between(image, NAME, Version(low), Version(high))))

    assert between("1.0", "1.1+cu12") == [*versions[1:5], "1.1"]
    assert between("1.0+cu12", "1.1.dev2") == versions[2:6]
    for version in map(Version, versions[:4]):
        assert resolver.newest(image, resolver.exactly(image, NAME, version)) == version


def test_a_reason_holds_no_address():
    said = "error: Failed to fetch: `https://me:token@index.example/simple/x/`\n  cause: timed out"
    assert uv_reason(said) == "Failed to fetch: `ADDRESS` timed out"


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


def run_with(folder, data="aaaa", losses="aaaa", initial="i", final="f", test="t"):
    folder.mkdir()
    lines = [f"{batch * 8} {loss * 8}\n" for batch, loss in zip(data, losses, strict=True)]
    (folder / "steps.txt").write_text("".join(lines))
    digests = {"initial_weights": initial, "final_weights": final, "evaluation": {"test": test}}
    record = {"digests": {"format_version": 1, "steps": "steps.txt", **digests}}
    run = SimpleNamespace(is_program=False)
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


def test_a_layer_hides_what_it_drops_and_shares_namespaces(tmp_path):
    base, layer = tmp_path / "base", tmp_path / "layer"
    old = [base / name for name in ("gone/a.py", "nvidia/dali/old.py", "nvidia/dali/both.py")]
    for file in [
        *old,
        base / "nvidia/npp/lib.so",
        base / "kept/b.py",
        layer / "nvidia/dali/both.py",
    ]:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(file.parts[len(tmp_path.parts)])
    link_packages.link(base, layer, set(old), {folder for file in old for folder in file.parents})
    assert sorted(path.name for path in layer.iterdir()) == ["kept", "nvidia"]
    assert [path.read_text() for path in layer.glob("nvidia/dali/*")] == ["layer"]
    assert (layer / "nvidia/npp/lib.so").read_text() == "base"


def test_trials_can_be_cleared_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("DALISUITE_CACHE", str(tmp_path))
    label = "flax-cpu-0123456789ab"
    kept = [f"images/{label}.sandbox", f"stacks/{label}"]
    for name in [*kept, f"stacks/trial-{label}", "stacks/trial-downloads", "stacks/trial-notes"]:
        (tmp_path / name).mkdir(parents=True)
    assert len(cache.entries()) == 4
    cache.clear(only_trials=True)
    assert [str(entry.relative_to(tmp_path)) for entry in cache.entries()] == kept
    assert (tmp_path / "stacks/trial-notes").is_dir()
