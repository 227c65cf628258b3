"""`images.packages`, `try` and `bisect`, on releases of a package that a user's code imports."""

import http.server
import os
import subprocess
import threading

import pytest
from browser import WIDTHS, require_readable
from index import NAME, publish
from working import CHECKOUT, QUICK, Folder, table, wait_until

from dalisuite.environments.images import choose_image
from dalisuite.environments.requirements import changes
from dalisuite.environments.resolver import lock_stacks

SOUND = "def shade(images): return images"
INVERTING = """
    from nvidia.dali import types
    def shade(images): return images ^ types.Constant(255).uint8()
"""
SHADED = {**QUICK, "model": "mlp", "augment": "shading.py:shade"}
SHADED |= {"min_accuracy": 0, "accept": ["chance"]}  # so that only the comparison can object
CONFIG = ("--configfile", "my.yaml")


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    publish(folder, "1.0", SOUND)
    publish(folder, "1.1", SOUND)
    publish(folder, "1.2", INVERTING)
    publish(folder, "1.3", SOUND, f"Requires-Dist: {NAME}<1\n")
    publish(folder, "1.4", INVERTING)
    return publish(folder, "2.0", "from json import shade")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    images = {"packages": {"flax": [f"{NAME}==1.0"]}}
    folder = Folder(tmp_path_factory.mktemp("with space"), {"shaded": SHADED}, images=images)
    folder.write("shading.py", f"from {NAME} import shade")
    return folder


def outcomes(folder):
    return {row["stack"]: row for row in table(folder.results, "stacks")}


def test_bisect_survives_a_kill_finds_the_release_and_blames_the_data(folder, index):
    search = ["bisect", NAME, "--good", "1.0", "--bad", "1.4", *CONFIG]
    log = folder.path / "killed.log"
    with open(log, "w") as stream:
        first = subprocess.Popen(
            [CHECKOUT / "suite", *search], cwd=folder.path, env=os.environ | index, stdout=stream
        )
    wait_until(lambda: f"{NAME} 1.4: regressed" in log.read_text(), first, 900)
    first.kill()
    first.wait()
    ages = folder.ages("results/trials/*/runs/*/*/run.json")

    done = folder.suite(*search, **index)
    assert done.returncode == 0, done.output[-6000:]
    assert done.stdout.splitlines()[-1] == f"{NAME} 1.1 is good and 1.2 is bad"
    assert "began in the data that DALI delivered, at step 1" in done.stdout
    assert f"{NAME} 1.1 -> 1.2" in done.stdout and "1.4: regressed" in done.stdout
    assert len(ages) == 3 and ages.items() <= folder.ages("results/trials/**/run.json").items()
    # The search frees the layers of 1.4, 1.2 and 1.1. That of 1.0 is the config's own, and stays.
    *freed, kept = sorted(folder.path.glob("resources/images/*.layer"), key=os.path.exists)
    assert len(freed) == 3 and not any(link.exists() for link in freed)
    assert kept.exists() and not kept.readlink().name.startswith("trial-")


@pytest.mark.slow
def test_bisect_checks_its_ends_and_passes_over_what_does_not_install(folder, index):
    done = folder.suite("bisect", NAME, "--good", "1.1", "--bad", "1.0", *CONFIG, **index)
    assert done.returncode == 1 and "--bad 1.0 is no worse than 1.1" in done.stdout
    # Downwards, and with a bad end that is better: only --exact has something to find.
    done = folder.suite("bisect", NAME, "--good=1.4", "--bad=1.1", "--exact", *CONFIG, **index)
    assert done.stdout.splitlines()[-1] == f"{NAME} 1.2 is good and 1.1 is bad"
    assert f"{NAME} 1.3 was passed over" in done.stdout and "No solution found" in done.stdout


def test_an_index_that_is_down_ends_a_search_and_a_night_and_blames_nothing(tmp_path):
    class Down(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(503)

    folder = Folder(tmp_path, {"cnn": QUICK})
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Down) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        down = {"UV_INDEX": f"http://127.0.0.1:{server.server_port}/", "UV_HTTP_RETRIES": "0"}
        search = folder.suite("bisect", NAME, "--good=1.0", "--bad=1.4", *CONFIG, **down)
        packages = f"images={{packages: {{flax: [{NAME}]}}}}"
        night = folder.suite("nightly", *CONFIG, "--config", packages, **down)
        server.shutdown()
    for done in (search, night):
        assert done.returncode == 2 and "503" in done.stderr and not done.stdout, done.output
    assert not list(tmp_path.glob("history/*"))


def test_try_gives_each_stack_its_outcome_and_leaves_the_users_tables(folder, index, tmp_path):
    folder.write("results/tables/accuracy.tsv", "the user's")
    asked = [f"{NAME}==1.1", f"{NAME}==1.2", f"{NAME}==1.3", NAME]
    done = folder.suite("try", *asked, *CONFIG, **index)
    assert done.returncode == 1 and "\nFAIL: 1 identical, 1 regr" in done.stdout
    rows = outcomes(folder)
    assert {stack: row["outcome"] for stack, row in rows.items()} == dict(
        zip(
            ["locked", *asked],
            ["identical", "identical", "regressed", "uninstallable", "unimportable"],
            strict=True,
        )
    )
    assert "cannot import name 'shade'" in rows[NAME]["reason"]
    assert f"{NAME} 1.0 -> 2.0" in done.stdout
    assert f'images: {{"packages": {{"flax": ["{NAME}==1.1"]}}}}' in done.stdout
    assert (folder.results / "tables/accuracy.tsv").read_text() == "the user's"
    assert not (folder.results / "plan.json").exists()
    page = (folder.results / "stacks.html").read_text()
    assert "FAIL: 1 identical" in page and f"{NAME}&lt;1" in page
    for width in WIDTHS:
        found = require_readable(folder.results / "stacks.html", width, tmp_path)
        assert found.columns_in_view[:2] == ["Outcome", "Stack"]
    assert folder.suite("try", *CONFIG, asked[0], **index).returncode == 0

    stacks = folder.results / "trials"
    packages = {r["key"]: r["value"] for r in table(stacks / "locked", "provenance")}
    for name, version in choose_image("flax", "cpu", None).versions.items():
        assert packages[f"packages.{name}"] == version
    done = folder.suite("compare", stacks / "locked", stacks / f"{NAME}-1.2")
    assert done.returncode == 1 and "sample by sample" in done.stdout
    changed = [line.split()[2] for line in done.stdout.splitlines() if "changed " in line]
    assert changed == [f"packages.{NAME}:"]


@pytest.mark.parametrize("flavour", ["cpu", "cuda"])
def test_a_lock_moves_nothing_else_and_lasts_until_the_request_changes(
    tmp_path, monkeypatch, flavour
):
    def locked(*packages):
        lock_stacks([choose_image("flax", flavour, None, packages)])
        return choose_image("flax", flavour, None, packages)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UV_INDEX", publish(tmp_path / "index", "1.0")["UV_INDEX"])
    first = locked(NAME)
    assert changes(first.base.versions, first.versions) == {NAME: "none -> 1.0"}
    entries = (tmp_path / first.lock).read_text().replace("\\\n", " ").splitlines()[1:]
    assert all("sha256" in entry and "/" not in entry for entry in entries)
    publish(tmp_path / "index", "1.1")
    assert locked(NAME) == first and locked(f"{NAME}>=1").versions[NAME] == "1.1"
    (tmp_path / first.lock).unlink()
    assert locked(NAME).digest != first.digest


@pytest.mark.slow
def test_try_tells_weights_from_arithmetic_and_sees_a_slower_release(tmp_path):
    settings = {"1.0": (1, 1, 0), "1.1": (1.001, 1, 0), "1.2": (1, 1.001, 0), "1.3": (1, 1, 0.5)}
    for version, values in settings.items():
        index = publish(tmp_path / "index", version, f"START, GAIN, DELAY = {values}")
    images = {"packages": {"flax": [f"{NAME}==1.0"]}}
    folder = Folder(tmp_path, {"own": {**QUICK, "model": "net.py:Net"}}, images=images)
    folder.write(
        "net.py",
        f"""
        import time
        import jax
        from flax import nnx
        from {NAME} import DELAY, GAIN, START

        class Net(nnx.Module):
            def __init__(self, shape, num_classes, rngs):
                self.layer = nnx.Linear(784, num_classes, rngs=rngs)
                self.layer.kernel[...] *= START

            def __call__(self, images):
                jax.debug.callback(lambda: time.sleep(DELAY))
                return self.layer(images.reshape(len(images), -1)) * GAIN
        """,
    )
    done = folder.suite("try", *(f"{NAME}==1.{n}" for n in (1, 2, 3)), *CONFIG, **index)
    _, weights, arithmetic, slower = outcomes(folder).values()
    assert weights["outcome"] == arithmetic["outcome"] == "equivalent", done.stdout
    assert weights["reason"].endswith("the initial weights")
    assert arithmetic["reason"].endswith("the arithmetic, at step 1")
    assert slower["outcome"] == "regressed" and "images/s" in slower["reason"]


@pytest.mark.slow
def test_a_flax_that_cannot_be_imported_is_named_by_try_and_by_compare(tmp_path):
    folder = Folder(tmp_path / "work", {"cnn": QUICK})
    folder.run()
    old = folder.copy(tmp_path / "old").results
    assert folder.suite("try", "flax==0.10.7", *CONFIG).returncode == 1
    reason = outcomes(folder)["flax==0.10.7"]["reason"]
    assert reason.startswith("stack: import flax: ImportError")
    assert folder.suite("check").returncode == 0

    folder.config["images"] = {"packages": {"flax": ["flax==0.10.7"]}}
    folder.save()
    folder.run(code=1)
    assert "mutable_array" in folder.suite("python", "flax", "-c", "pass").stderr
    done = folder.suite("compare", old, "results")
    assert done.returncode == 1 and "flax: 0.12.12 -> 0.10.7" in done.stdout
    assert "optax" not in done.stdout and "dali-cuda" not in done.stdout


@pytest.mark.slow
def test_paxml_scripts_and_several_processes_run_on_a_stack(tmp_path, index):
    experiments = {
        "pax": {**QUICK, "framework": "paxml"},
        "script": {"dataset": "digits", "script": "nearest_mean.py"},
        "two": {**QUICK, "model": "mlp", "processes": 2},
    }
    folder = Folder(tmp_path, experiments)
    folder.bring("nearest_mean.py")
    done = folder.suite("try", f"{NAME}==1.0", *CONFIG, **index)
    assert done.returncode == 0 and "PASS: 3 identical" in done.stdout, done.output[-6000:]
    rows = table(folder.results / f"trials/{NAME}-1.0", "provenance")
    assert {r["experiment"] for r in rows if r["key"] == f"packages.{NAME}"} == set(experiments)
