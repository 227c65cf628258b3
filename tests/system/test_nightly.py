"""Real nights, by the commands of the workflow that `init --ci` writes."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from index import NAME, publish
from working import CHECKOUT, OWN, Folder, copy_checkout, kill, table, wait_until

from dalisuite.environments.installers import installer_environment, tool
from dalisuite.history.nights import read_history

WHEEL = f"wheels/{NAME}/{NAME}-1.0-py3-none-any.whl"
MEANS = {"dataset": "digits", "script": "means.py", "min_accuracy": 0.1}
SCRIPT = (OWN / "nearest_mean.py").read_text()


class Repository(Folder):
    def __init__(self, path):
        super().__init__(
            path, {"means": MEANS}, images={"packages": {"flax": [WHEEL, "helper>=1"]}}
        )
        self.write("means.py", f"import {NAME}\n{SCRIPT.replace('options.noise', f'{NAME}.NOISE')}")
        host = str(Path(sys.executable).parent)
        search = ":".join(folder for folder in os.environ["PATH"].split(":") if folder != host)
        self.variables = installer_environment() | {"PATH": search}
        self.variables |= publish(path.parent / "index", "1.0", name="helper")
        self.remote = path.parent / "remote.git"

    def call(self, *command, code=0, **variables):
        options = {"cwd": self.path, "env": self.variables | variables, "text": True}
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
        assert done.returncode == code, done.stdout[-6000:]
        return done.stdout

    def step(self, name, code=0, **variables):
        workflow = yaml.safe_load((self.path / ".github/workflows/nightly.yml").read_text())
        (step,) = (
            each for each in workflow["jobs"]["nightly"]["steps"] if each.get("name") == name
        )
        summary = {"GITHUB_STEP_SUMMARY": str(self.path.parent / "summary.md")}
        variables = workflow["env"] | summary | variables
        return self.call("bash", "-ec", step["run"], code=code, **variables)

    def night(self, wheel, code=0):
        """As on a runner: in a clean checkout, with only the installed dalisuite brought along."""
        checkout = Path(tempfile.mkdtemp(dir=self.path.parent))
        self.call("git", "clone", "-q", "-b", "main", self.remote, checkout)
        (checkout / ".venv").symlink_to((self.path / ".venv").resolve())
        self.path = checkout
        publish(checkout / "wheels", "1.0", wheel)
        self.step("Restore the history")
        said = self.step("Train and judge", code, APPTAINERENV_MY_TOKEN="made-up-word")
        self.step("Save the history")
        return said


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    root = tmp_path_factory.mktemp("wheel")
    build = [tool("uv"), "build", "--quiet", "--wheel", "--python", sys.executable, "-o", root]
    subprocess.run(
        [*build, copy_checkout(root / "source")], env=installer_environment(), check=True
    )
    return next(root.glob("*.whl"))


@pytest.mark.parametrize("installer", ["uv", pytest.param("pip", marks=pytest.mark.slow)])
def test_the_third_night_fails_and_names_the_broken_wheel(wheel, installer, tmp_path):
    repository = Repository(tmp_path / "repository")
    repository.call("git", "init", "-q", "-b", "main")
    repository.call(tool("uv"), "venv", "--quiet", "--python", sys.executable, ".venv")
    repository.call(tool("uv"), "pip", "install", "--quiet", "--python", ".venv", wheel)
    repository.call(".venv/bin/dalisuite", "init", "--ci", "my.yaml")
    if installer == "pip":
        shutil.rmtree(repository.path / ".venv")
        search = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        repository.step("Install dalisuite", DALISUITE_SOURCE=str(wheel), PATH=search)

    repository.call("git", "add", ".")
    repository.call("git", "-c", "user.name=a", "-c", "user.email=a@invalid", "commit", "-qm", "a")
    kept = repository.call("git", "ls-files").split()
    assert {name.split("/")[0] for name in kept if "/" in name} == {".github"}
    repository.call("git", "clone", "-q", "--bare", ".", repository.remote)

    assert "this is its first night" in repository.night("NOISE = 0")
    said = repository.night("NOISE = 0")
    assert (
        "PASS: 1 of 1" in said and "test_accuracy  baseline" in said and "first night" not in said
    )
    repository.call("git", "push", "-q", "origin", ":dalisuite-history")  # the spare ref has it
    publish(tmp_path / "index", "1.1", name="helper")
    said = repository.night(
        "import os; raise OSError('a bad build', os.environ['MY_TOKEN'])", code=1
    )

    (failure,) = ElementTree.parse(repository.path / "results" / "junit.xml").iter("failure")
    pages = [tmp_path / "summary.md", repository.path / "results" / "history.html"]
    for text in (said, failure.get("message"), *(page.read_text() for page in pages)):
        assert "a bad build" in text and f"packages.{NAME}: 1.0 (sha256 " in text
    rows = table(repository.path / "results", "history")
    assert [row["status"] for row in rows] == ["pass", "pass", "fail"]
    assert rows[1]["changed"] == "" and rows[2]["changed"].count("->") == 2
    assert "packages.helper: 1.0 -> 1.1" in rows[2]["changed"]
    assert not any("made-up" in file.read_text() for file in repository.path.glob("history/*.json"))
    stored = repository.call("git", "-C", repository.remote, "ls-tree", "dalisuite-history")
    assert stored.count(".json") == 3


def test_no_night_passes_on_an_earlier_nights_run(tmp_path):
    folder = Folder(tmp_path, {"means": MEANS})
    switch = """import os, time
if os.path.exists("hang"): open("hanging", "w").close(); time.sleep(300)
"""
    folder.write("means.py", switch + SCRIPT)
    command = ["nightly", "--configfile", "my.yaml", "--junit", "a.xml", "--markdown", "a.md"]
    assert folder.suite(*command, "-n").returncode == 0 and not (tmp_path / "history").exists()
    assert folder.suite(*command).returncode == 0
    first = folder.record("means")["timing"]["started_at"]

    (tmp_path / "hang").touch()
    killed = subprocess.Popen([CHECKOUT / "suite", *command], cwd=tmp_path, start_new_session=True)
    wait_until((tmp_path / "hanging").exists, killed)
    second = folder.suite(*command)
    kill(killed)
    assert second.returncode == 2 and "another run is at work" in second.stderr
    assert all("was stopped" in (tmp_path / name).read_text() for name in ("a.xml", "a.md"))
    assert not (folder.results / "history.html").exists()
    assert len(read_history(tmp_path / "history").nights) == 1

    (tmp_path / "hang").unlink()  # the first night's run is still kept, and fits
    assert folder.suite(*command).returncode == 0
    assert folder.record("means")["timing"]["started_at"] > first

    done = folder.suite(*command, "--omit-from", "train_flax")
    assert done.returncode == 1 and "no job trained it tonight" in done.stdout
    (last,) = read_history(tmp_path / "history").nights[-1].results
    assert last.scores[0].test_accuracy is None
