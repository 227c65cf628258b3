from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from index import NAME, publish
from packaging.version import Version

from dalisuite.cli import trials as commands
from dalisuite.errors import InputError
from dalisuite.runtime import cache, link_packages, resolver
from dalisuite.runtime.images import choose_image
from dalisuite.runtime.installers import uv_reason
from dalisuite.trials.bisection import narrow
from dalisuite.trials.divergence import first_divergence
from dalisuite.trials.stacks import TRIALS, Stack, axes_of, grid


def test_a_package_named_twice_is_an_axis():
    axes = axes_of(["DALI==2.3.0", "jax==0.9.2", "nvidia_dali_cuda120", "Jax == 0.9.2"])
    assert grid(axes) == [
        ("nvidia-dali-cuda120==2.3.0", "jax==0.9.2"),
        ("nvidia-dali-cuda120", "jax==0.9.2"),
    ]


@pytest.mark.parametrize(
    "words, message",
    [
        (["jax=0.9"], "is not a requirement"),
        (["jax @ file:///wheels/jax.whl"], "Locks hold no addresses"),
        (["jax\n--index-url x"], "is not a requirement"),
        ([f"{name}=={v}" for name in "abc" for v in range(5)], "125 stacks"),
    ],
)
def test_bad_requirements_are_refused(words, message):
    with pytest.raises(InputError, match=message):
        axes_of(words)


def test_each_stack_has_a_plain_folder_of_its_own():
    folders = [Stack([text]).folder for text in ("jax<1", "jax>1", "jax==1", "jax==1.*", "jax")]
    assert len(set(folders)) == 5 and {folder.parent for folder in folders} == {TRIALS}
    assert not set("<>=*") & set("".join(map(str, folders)))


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
