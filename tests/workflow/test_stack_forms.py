"""Wheels, commits, files, variables and images as stacks: their locks, and real trials of them."""

import http.server
import shutil
import socket
import sys
import threading
from pathlib import Path

import pytest
import yaml
from index import NAME, build_wheel, commit, publish
from working import Folder, table

from dalisuite.common.files import file_sha256
from dalisuite.formats import runs
from dalisuite.plan.config import resolve
from dalisuite.plan.planner import Planner
from dalisuite.runtime import installers
from dalisuite.runtime.build import ensure_image
from dalisuite.runtime.images import choose_image
from dalisuite.runtime.installers import Unanswered
from dalisuite.runtime.requirements import changes
from dalisuite.runtime.resolver import lock_stacks
from dalisuite.trials import axes, locking
from dalisuite.trials.cells import judge_stacks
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


@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_login_is_no_missing_package(tmp_path, monkeypatch, status):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    monkeypatch.chdir(tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("UV_INDEX", f"http://127.0.0.1:{server.server_port}/")
        with pytest.raises(Unanswered, match=f"answered {status} .* credentials"):
            tried(Planner(resolve({}), 0), f"{NAME}==1")
        server.shutdown()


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
    installers.run_uv(install)
    Path(f"site/{NAME}.py").unlink()
    (crashes / "once").touch()
    assert installers.run_uv(install).returncode == 0 and Path(f"site/{NAME}.py").exists()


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
    assert (folder.results / "stacks.html").read_text().count("data:image/png") == 1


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
    ((cell,),) = judge_stacks(trial, Stack(), [read_stack(place)], ["own"])
    assert cell.outcome == "untested" and cell.is_undecided and not cell.passed

    locked = choose_image("flax", "cpu", None).versions["optax"]
    search = ["optax", f"--good={locked}", "--bad=0.1", "--exact", *CONFIG]
    done = folder.suite("bisect", *search, "--config", "select=[varies]")
    assert done.returncode == 1 and "does not repeat its own results" in done.stdout

    kept = folder.results / "trials/locked/runs/own/seed-0/run.json"
    kept.write_text(kept.read_text().replace(f'"{socket.gethostname()}"', '"elsewhere"'))
    train(Trial(trial.locked, CONFIG, tmp_path), [(Stack(), ["own"])])
    assert runs.read_record(kept)["made"]["from"]["host"] == socket.gethostname()
