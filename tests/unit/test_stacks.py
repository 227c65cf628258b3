import pytest
from index import NAME, publish
from packaging.version import Version

from dalisuite.environments import cache, link_packages, resolver
from dalisuite.environments.images import choose_image
from dalisuite.environments.installers import uv_reason
from dalisuite.errors import InputError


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
    assert uv_reason(f"warning: a file is empty\n{said}") == "Failed to fetch: `ADDRESS` timed out"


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
