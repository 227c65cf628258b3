"""Real nights, by the commands of the workflow that `init --ci` writes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from index import NAME, publish
from working import CHECKOUT, OWN, Folder, copy_checkout, kill, table, wait_until

from dalisuite.history.nights import read_history
from dalisuite.runtime.installers import installer_environment, tool

WHEEL = f"wheels/{NAME}/{NAME}-1.0-py3-none-any.whl"
MEANS = {"dataset": "digits", "script": "means.py", "min_accuracy": 0.1}
SCRIPT = (OWN / "nearest_mean.py").read_text()


class Repository(Folder):
    def __init__(self, path):
        super().__init__(path, {"means": MEANS}, images={"packages": {"flax": [WHEEL]}})
        self.write("means.py", f"import {NAME}\n{SCRIPT.replace('options.noise', f'{NAME}.NOISE')}")
        host = str(Path(sys.executable).parent)
        search = ":".join(folder for folder in os.environ["PATH"].split(":") if folder != host)
        self.variables = installer_environment() | {"PATH": search}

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
        publish(self.path / "wheels", "1.0", wheel)
        return self.step("Train and judge", code, APPTAINERENV_MY_TOKEN="made-up-word")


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
    repository.call("git", "init", "-q")
    repository.call(tool("uv"), "venv", "--quiet", "--python", sys.executable, ".venv")
    repository.call(tool("uv"), "pip", "install", "--quiet", "--python", ".venv", wheel)
    repository.call(".venv/bin/dalisuite", "init", "--ci", "my.yaml")
    if installer == "pip":
        shutil.rmtree(repository.path / ".venv")
        search = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        repository.step("Install dalisuite", DALISUITE_SOURCE=str(wheel), PATH=search)

    assert "first night on this kind of machine" in repository.night("NOISE = 0")
    first = repository.record("means")["timing"]["started_at"]
    assert "PASS: 1 of 1" in repository.night("NOISE = 0")
    assert repository.record("means")["timing"]["started_at"] > first
    said = repository.night(
        "import os; raise OSError('a bad build', os.environ['MY_TOKEN'])", code=1
    )

    (failure,) = ElementTree.parse(repository.results / "junit.xml").iter("failure")
    pages = [tmp_path / "summary.md", repository.results / "history.html"]
    for text in (said, failure.get("message"), *(page.read_text() for page in pages)):
        assert "a bad build" in text and f"packages.{NAME}: 1.0 (sha256 " in text
    rows = table(repository.results, "history")
    assert [row["status"] for row in rows] == ["pass", "pass", "fail"]
    assert rows[1]["changed"] == "" and rows[2]["changed"].count("->") == 1
    assert not any("made-up" in file.read_text() for file in repository.path.glob("history/*"))
    kept = repository.call("git", "ls-files", "--others", "--exclude-standard").split()
    assert sum(name.startswith("history/") for name in kept) == 3
    assert {name.split("/")[0] for name in kept if "/" in name} == {".github", "history", "wheels"}


def test_no_night_passes_on_an_earlier_nights_run(tmp_path):
    folder = Folder(tmp_path, {"means": MEANS})
    switch = """import os, time
if os.path.exists("hang"): open("hanging", "w").close(); time.sleep(300)
"""
    folder.write("means.py", switch + SCRIPT)
    command = ["nightly", "--configfile", "my.yaml"]
    assert folder.suite(*command, "-n").returncode == 0 and not (tmp_path / "history").exists()
    assert folder.suite(*command).returncode == 0
    first = folder.record("means")["timing"]["started_at"]

    (tmp_path / "hang").touch()
    killed = subprocess.Popen([CHECKOUT / "suite", *command], cwd=tmp_path, start_new_session=True)
    wait_until((tmp_path / "hanging").exists, killed)
    kill(killed)
    assert len(read_history(tmp_path / "history").nights) == 1

    (tmp_path / "hang").unlink()  # the first night's run is still kept, and fits
    assert folder.suite(*command).returncode == 0
    assert folder.record("means")["timing"]["started_at"] > first

    done = folder.suite(*command, "--omit-from", "train_flax")
    assert done.returncode == 1 and "no job trained it tonight" in done.stdout
    last = json.loads(max((tmp_path / "history").iterdir()).read_text())
    assert last["results"][0]["scores"][0]["test_accuracy"] is None
