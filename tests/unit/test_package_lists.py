"""Requirements files and project locks, as teams' tools write them."""

import subprocess
import sys

import pytest
from index import NAME, build_wheel, commit, publish

from dalisuite.environments.installers import installer_environment, tool
from dalisuite.environments.package_lists import read_package_list
from dalisuite.errors import InputError

LISTED = """\
# Für das Team
--extra-index-url https://${LOGIN}@example.org/simple
--require-hashes -f wheels
-r base.txt
-c limits.txt
Optax==0.2.8 \\
    --hash=sha256:aa \\
    --hash=sha256:bb  # via flax
numpy<2 ; python_version < "3.11"
numpy>=2 ; python_version >= "3.11"
pywin32 ; sys_platform == "win32"
../my wheels/tinyshade-1.0-py3-none-any.whl
-e git+https://example.org/team.git@abc#egg=team
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("encoding, end", [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_a_requirements_file_is_read_for_the_images_python(tmp_path, encoding, end):
    build_wheel(tmp_path / "my wheels", "1.0")
    (folder := tmp_path / "needs").mkdir()
    (folder / "all.txt").write_text(LISTED, encoding, newline=end)
    (folder / "base.txt").write_text("einops\ndali==2.0")
    (folder / "limits.txt").write_text("scipy<2")
    listed = read_package_list(["nvidia-dali-cuda130", "-r needs/all.txt"], "3.10.4")
    assert listed.options == [LISTED.splitlines()[1], "--find-links needs/wheels"]
    assert [str(each).replace(" @", "@") for each in listed.requirements] == [
        *("einops", "optax==0.2.8", "numpy<2"),
        f"{NAME}@ my%20wheels/{NAME}-1.0-py3-none-any.whl",
        "team@ git+https://example.org/team.git@abc",
        "nvidia-dali-cuda130",
    ]
    assert listed.hashes == {"optax": ["sha256:aa", "sha256:bb"]}
    assert list(map(str, listed.constraints)) == ["scipy<2"]


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("a.txt", "jax\n\nflax=1", "a.txt line 3: 'flax=1' is not a requirement"),
        ("a.txt", "-e .", "line 1: '-e .' is not a requirement"),
        ("a.txt", "jax\n--from-the-future", "line 2: no such option: --from-the-future"),
        ("a.txt", "-f my wheels", "'wheels' belongs to no option"),
        ("a.txt", "-r a.txt", "includes itself"),
        ("a.txt", "-r b.txt", "line 1: the requirements file b.txt does not exist"),
        ("a.txt", "# nothing", "names no package"),
        ("a.txt", "x-1-py3-none-any.whl", "the wheel x-1-py3-none-any.whl does not exist"),
        ("a.txt", "-i https://me:word@example.org", "line 1: an address holds a login"),
        ("pyproject.toml", "[project]", "neither a uv.lock nor a pylock.toml"),
        ("pylock.toml", 'lock-version = "1.0"', "is damaged"),
        ("pylock.toml", 'lock-version = "2.0"', "has version 2.0"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_package_list([f"-r {name}"], "3.12.1")


def test_uv_lock_and_pylock_give_the_projects_dependencies(tmp_path):
    for name, version in [("old", "1"), ("old", "2"), ("windows", "1"), ("linter", "1")]:
        publish(tmp_path / "index", version, name=name)
    revision = commit(tmp_path / "repository")
    build_wheel(tmp_path / "project/dist", "3", name="built")
    (tmp_path / "project/pyproject.toml").write_text(
        f"""
        [project]
        name = "project"
        version = "1"
        requires-python = ">=3.10"
        dependencies = [
            "old==1; python_version < '3.11'", "old==2; python_version >= '3.11'",
            "windows; sys_platform == 'win32'", "built",
            "{NAME} @ git+{(tmp_path / "repository").as_uri()}@main",
        ]
        [dependency-groups]
        dev = ["linter"]
        [tool.uv.sources]
        built = {{ path = "dist/built-3-py3-none-any.whl" }}
        """
    )
    options = [f"--python={sys.executable}", f"--default-index={(tmp_path / 'index').as_uri()}"]
    command = [tool("uv"), "export", "--no-dev", "--output-file=pylock.toml", *options]
    subprocess.run(command, cwd="project", env=installer_environment(), check=True)
    (tmp_path / "project/pyproject.toml").unlink()
    for file in ("uv.lock", "pylock.toml"):
        for python, version in {"3.10.4": 1, "3.12.1": 2}.items():
            listed = read_package_list([f"project/{file}"], python)
            built, old, shade = listed.requirements
            assert built.url == "project/dist/built-3-py3-none-any.whl"
            assert str(old) == f"old=={version}" and shade.url.endswith(f"@{revision}")
            assert set(listed.hashes) == {"built", "old"}
