"""The locks of stacks with ranges, wheels, commits and files, and an index that misbehaves."""

import hashlib
import http.server
import shutil
import sys
import threading
from pathlib import Path

import pytest
from index import NAME, build_wheel, commit, publish

from dalisuite.common.files import file_sha256
from dalisuite.config.planner import Planner
from dalisuite.config.resolving import resolve
from dalisuite.environments import installers, layers, resolver
from dalisuite.environments.__main__ import main as rule
from dalisuite.environments.images import choose_image
from dalisuite.environments.installers import Unanswered, Unresolvable
from dalisuite.environments.requirements import changes
from dalisuite.environments.resolver import lock_stacks
from dalisuite.errors import InputError
from dalisuite.trials import axes, locking
from dalisuite.trials.stacks import Stack
from dalisuite.trials.trial import Trial


@pytest.fixture
def index(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UV_INDEX", publish(tmp_path / "index", "0.1")["UV_INDEX"])
    return tmp_path / "index"


def configured(*packages):
    """The plan of a config with these `images.packages`."""
    config = resolve({"select": ["flax-cnn"], "images": {"packages": {"flax": list(packages)}}})
    lock_stacks(Planner(config, 0).images.values())
    return Planner(config, 0)


def tried(locked, *words):
    stack = locking.lock([axes.package(word) for word in words], locked)
    assert not stack.refusals
    trial = Trial(locked, [], Path())
    return trial.planner(stack).images["flax"], trial.changes(Stack(), stack)["flax"]


def test_a_range_is_resolved_anew_and_the_line_to_keep_pins_it(index):
    publish(index, "1", name="helper")
    locked = configured(f"{NAME}>=0.1")
    publish(index, "0.2", metadata="Requires-Dist: helper\n")
    image, moved = tried(locked, f"{NAME}>=0.1")
    assert moved == {"helper": "none -> 1", NAME: "0.1 -> 0.2"}
    assert configured(f"{NAME}>=0.1").images["flax"].versions[NAME] == "0.1"
    assert locking.pins(image) == ["helper==1", f"{NAME}==0.2"]

    publish(index, "2", name="helper")
    publish(index, "0.3", metadata="Requires-Dist: helper>=2\n")
    kept = configured(*locking.pins(image))
    assert kept.images["flax"].digest == image.digest
    assert tried(kept, f"{NAME}>=0.1")[1] == {"helper": "1 -> 2", NAME: "0.2 -> 0.3"}
    assert tried(locked, f"{NAME}>=0.1", "helper<2")[0].versions[NAME] == "0.2"


def test_a_wheel_is_known_by_its_content_wherever_it_lies(index, monkeypatch):
    wheel = build_wheel(Path("dist"), "1.0", "A = 1")
    first = configured(str(wheel)).images["flax"]
    before = first.versions
    shutil.copytree("dist", "other place")
    assert tried(configured(str(wheel)), f"other place/{wheel.name}")[1] == {}
    build_wheel(Path("dist"), "1.0", "A = 2")
    second = configured(str(wheel)).images["flax"]
    assert second.digest != first.digest
    assert changes(before, second.versions) == {
        NAME: f"{before[NAME]} -> 1.0 (sha256 {file_sha256(wheel)[:12]})"
    }

    monkeypatch.delenv("UV_INDEX")
    monkeypatch.setenv("UV_FIND_LINKS", "dist")
    locked = configured(f"{NAME}==1.0")
    build_wheel(Path("dist"), "1.0", "A = 3")
    assert tried(locked, f"{NAME}==1.0")[1] == {NAME: "1.0 -> another build of it"}


def test_a_branch_stays_at_its_commit_until_it_is_tried(index, tmp_path):
    first = commit(tmp_path / "team")
    branch = f"{NAME} @ git+{(tmp_path / 'team').as_uri()}@main"
    locked, second = configured(branch), commit(tmp_path / "team", "A = 2")
    publish(index, "1", name="helper")
    assert tried(locked, "helper")[1] == {"helper": "none -> 1"}
    image, moved = tried(locked, branch)
    assert moved == {NAME: f"commit {first[:12]} -> commit {second[:12]}"}
    assert locking.pins(image) == [branch.replace("@main", f"@{second}")]


def test_a_files_index_limits_and_hashes_hold(index, monkeypatch):
    monkeypatch.delenv("UV_INDEX")
    publish(index, "0.2")
    Path("limits.txt").write_text(f"{NAME}<0.2")
    Path("a.txt").write_text(f"--extra-index-url {index.as_uri()}\n-c limits.txt\n{NAME}")
    assert configured("-r a.txt").images["flax"].versions[NAME] == "0.1"
    Path("limits.txt").write_text(f"{NAME}>0.1")
    locked = configured("-r a.txt")
    assert locked.images["flax"].versions[NAME] == "0.2"
    Path("pylock.toml").write_text(
        f'lock-version = "1.0"\n[[packages]]\nname = "{NAME}"\nversion = "0.1"\n'
        f'wheels = [{{hashes = {{sha256 = "{"0" * 64}"}}}}]'
    )
    stack = locking.lock([axes.package("pylock.toml")], locked)
    assert "has a hash that your list gives" in stack.refusals["flax"]


@pytest.mark.parametrize("word", ["nvidia-dali-cuda130", NAME])
def test_another_build_of_dali_takes_the_place_of_ours(index, word):
    publish(index, "9", name="nvidia-dali-cuda130")
    publish(index, "1", metadata="Requires-Dist: nvidia-dali-cuda130\n")
    image, _ = tried(Planner(resolve({"select": ["flax-cnn"]}), 0), word)
    assert [name for name in image.versions if "nvidia" in name] == ["nvidia-dali-cuda130"]


@pytest.mark.parametrize(
    "status, message",
    [(401, "answered 401 .* credentials"), (403, "answered 403 .* credentials")]
    + [(status, f"index is unavailable.*{status}") for status in (429, 503)]
    + [(None, "index is unavailable")],
)
def test_an_index_that_does_not_answer_is_no_missing_package(
    tmp_path, monkeypatch, status, message
):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if status:  # or it hangs up
                self.send_error(status)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("UV_INDEX", f"http://127.0.0.1:{server.server_port}/")
        with pytest.raises(Unanswered, match=message):
            tried(Planner(resolve({}), 0), f"{NAME}==1")
        server.shutdown()


def test_an_index_that_fails_after_locking_is_no_fault_of_the_stack(index, monkeypatch):
    image = configured(NAME).images["flax"]
    monkeypatch.delenv("UV_INDEX")
    monkeypatch.setenv("UV_OFFLINE", "1")
    with pytest.raises(Unanswered):
        rule(["image", image.to_json(), image.receipt])
    with pytest.raises(Unanswered, match="index is unavailable"):
        layers.failure_of(image)


def test_a_night_resolves_a_range_anew(index):
    images = configured(f"{NAME}<1").images.values()
    for version in ("0.2", "1"):
        publish(index, version)
    assert configured(f"{NAME}<1").images["flax"].versions[NAME] == "0.1"
    lock_stacks(images, anew=True)
    assert configured(f"{NAME}<1").images["flax"].versions[NAME] == "0.2"


@pytest.mark.parametrize(
    "file, text",
    [
        ("pyproject.toml", '[tool.uv]\noverride-dependencies = ["helper==1"]'),
        ("uv.toml", '[pip]\nresolution = "lowest"'),
        ("uv.toml", "[pip]\nno-strip-extras = true"),
    ],
)
def test_the_settings_of_a_project_choose_no_version(index, monkeypatch, file, text):
    for version in "12":
        publish(index, version, name="helper")
    publish(index, "0.2", metadata="Requires-Dist: helper[more]\n")
    Path(file).write_text(text)
    Path("below").mkdir()
    monkeypatch.chdir("below")
    versions = configured(NAME).images["flax"].versions
    assert (versions[NAME], versions["helper"]) == ("0.2", "2")


def test_the_index_of_a_project_holds_or_is_refused(index, monkeypatch):
    monkeypatch.delenv("UV_INDEX")
    Path("uv.toml").write_text(f'[[index]]\nurl = "{index.as_uri()}"')
    assert configured(NAME).images["flax"].versions[NAME] == "0.1"
    Path("pyproject.toml").write_text('[tool.uv]\nconstraint-dependencies = ["a<1"]')
    with pytest.raises(Unanswered, match="sets constraint-dependencies"):
        configured(f"{NAME}>0")


def test_what_is_locked_and_installed_is_held_against_what_was_asked(index, monkeypatch):
    image = configured(f"{NAME}==0.1").images["flax"]
    publish(index, "0.2")
    Path("excluded.txt").write_text(NAME)
    monkeypatch.setenv("UV_EXCLUDE", "excluded.txt")
    with pytest.raises(Unanswered, match=f"{NAME}==0.1 was asked for, and uv gave none"):
        layers._install(image, {NAME: image.entries[NAME]}, Path("site"))
    monkeypatch.delenv("UV_EXCLUDE")
    Path("own.toml").write_text(f'override-dependencies = ["{NAME}==0.1"]')
    monkeypatch.setenv("UV_CONFIG_FILE", "own.toml")
    with pytest.raises(Unanswered, match=f"{NAME}==0.2 was asked for, and uv gave 0.1"):
        configured(f"{NAME}==0.2")


def test_index_options_give_what_pip_gives_or_a_refusal(index, monkeypatch):
    publish(other := index.with_name("other"), "9")
    team, usual = index.as_uri(), other.as_uri()

    def newest(*options):
        Path("a.txt").write_text("\n".join([*options, NAME]))
        image = choose_image("flax", "cpu", None, ["-r a.txt"])
        resolver._require_pips_choice(image, [NAME])
        return str(resolver.newest(image, NAME))

    monkeypatch.setenv("UV_INDEX", usual)
    with pytest.raises(Unanswered, match=f"--index-url.*pip would take {NAME}==0.1"):
        newest(f"--index-url {team}")
    monkeypatch.delenv("UV_INDEX")
    with monkeypatch.context() as shell:
        shell.setenv("UV_DEFAULT_INDEX", usual)
        shell.setenv("TEAM", team)
        assert newest("--index-url ${TEAM}") == "0.1"
        assert newest(f"--extra-index-url {usual}", f"-i {team}") == "0.1"
        assert newest(f"-i {team}", f"--extra-index-url {usual}") == "9"
        with pytest.raises(Unanswered, match=f"--extra-index-url.*pip would take {NAME}==9"):
            newest(f"--extra-index-url {team}")

    monkeypatch.setenv("UV_FIND_LINKS", str(other / NAME))
    for option in ("--no-index", f"--index-url {team}"):
        with pytest.raises(Unresolvable, match=f"{option.split()[0]} also holds for the image's"):
            configured(option, NAME)


def test_a_newer_release_on_the_usual_index_is_refused_when_locking(index):
    publish(index, "0.0.1", name="einops")
    with pytest.raises(Unanswered, match="pip would take einops=="):
        configured(f"--extra-index-url {index.as_uri()}", "einops")


@pytest.mark.parametrize(
    "form, algorithm",
    [
        ("{name}==0.1 --hash={algorithm}:{digest}", "sha512"),
        ("{wheel} --hash={algorithm}:{digest} --hash=sha256:{sha256}", "sha384"),
        ("{name} @ {address}#{algorithm}={digest}", "sha256"),
        (
            'lock-version = "1.0"\n[[packages]]\nname = "{name}"\nversion = "0.1"\n'
            'wheels = [{{hashes = {{{algorithm} = "{digest}"}}}}]',
            "md5",
        ),
    ],
)
def test_every_hash_is_checked(index, form, algorithm, monkeypatch):
    monkeypatch.setenv("UV_NO_VERIFY_HASHES", "1")
    (wheel,) = index.rglob("*.whl")
    facts = {"name": NAME, "wheel": wheel, "address": wheel.as_uri(), "sha256": file_sha256(wheel)}

    def locked(content):
        digest = hashlib.new(algorithm, content).hexdigest()
        Path("a.txt").write_text(form.format(**facts, algorithm=algorithm, digest=digest))
        return configured("-r a.txt").images["flax"].versions[NAME]

    with pytest.raises(InputError, match="Hash mismatch|has a hash that your list gives"):
        locked(b"another file")
    assert locked(wheel.read_bytes()).startswith("0.1")


@pytest.fixture
def crashes(tmp_path, monkeypatch):
    """While this folder holds files, uv takes one away and crashes after doing its work."""
    (folder := tmp_path / "crashes").mkdir()
    (wrapper := tmp_path / "uv").write_text(
        f'#!/bin/sh\n"{installers.tool("uv")}" "$@" || exit\n'
        f'for file in "{folder}"/*; do rm "$file" 2>/dev/null && kill -SEGV $$; done; exit 0'
    )
    wrapper.chmod(0o755)
    monkeypatch.setattr(installers, "tool", lambda _: str(wrapper))
    return folder


def test_a_crash_of_uv_is_never_blamed_on_the_stack(index, crashes):
    locked = Planner(resolve({"select": ["flax-cnn"]}), 0)
    (crashes / "once").touch()
    assert tried(locked, f"{NAME}==0.1")[1] == {NAME: "none -> 0.1"}
    assert not any(crashes.iterdir())
    for name in ("once", "twice"):
        (crashes / name).touch()
    with pytest.raises(Unanswered, match="uv ended on a signal .*no fault of the packages"):
        tried(locked, f"{NAME}==0.1")


def test_a_package_that_a_crash_left_half_there_is_installed_whole(index, crashes):
    install = ["pip", "install", f"--python={sys.executable}", "--target=site", NAME]
    installers.run_uv(*install)
    Path(f"site/{NAME}.py").unlink()
    (crashes / "once").touch()
    installers.run_uv(*install)
    assert Path(f"site/{NAME}.py").exists()
