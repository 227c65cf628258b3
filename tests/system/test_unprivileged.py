"""An ordinary user with an empty cache, a read-only checkout and spaces in every path."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from working import copy_checkout, kill, table, wait_until

from dalisuite.environments.cache import remove_tree
from dalisuite.environments.installers import tool

pytestmark = pytest.mark.slow
NOBODY = 65534


@pytest.fixture
def home():
    root = Path(tempfile.mkdtemp(prefix="an ordinary "))
    root.chmod(0o755)
    copy_checkout(root / "check out")
    for name in ("my home", "work one", "work two"):
        (root / name).mkdir()
        if os.geteuid() == 0:
            os.chown(root / name, NOBODY, NOBODY)
    subprocess.run(["chmod", "-R", "a+rX,a-w", root / "check out"], check=True)
    yield root
    remove_tree(root)


def test_the_main_job_passes_then_runs_offline(home):
    client = shutil.which("micromamba", path="/usr/local/bin:/usr/bin") or tool("micromamba")
    dropped = ("PYTHON", "DALISUITE", "XDG", "MAMBA", "CONDA", "UV_CACHE")
    variables = {k: v for k, v in os.environ.items() if not k.startswith(dropped)}
    variables |= {"HOME": str(home / "my home"), "PATH": f"{Path(client).parent}:/usr/bin:/bin"}
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}

    def start(folder, *arguments, before=()):
        command = [*before, "./suite", "run", *arguments, "--directory", home / folder]
        options = {"cwd": home / "check out", "env": variables, "start_new_session": True}
        return subprocess.Popen(command, **options, **user)

    images = home / "my home/.cache/dalisuite/images"
    building = start("work one")
    wait_until(lambda: any(images.glob(".*.building/rootfs/opt/env/bin")), building, 900)
    kill(building)
    assert not list(images.glob("[!.]*"))

    both = [start("work one"), start("work two", "--config", "select=[flax-cnn]")]
    assert [process.wait() for process in both] == [0, 0]
    assert [row["status"] for row in table(home / "work one/results", "accuracy")] == ["pass"] * 6
    assert [path.suffix for path in images.glob("[!.]*")] == [".sandbox"] * 2

    for name in ("results", "resources"):
        remove_tree(home / "work two" / name)
    offline = ["unshare", "--user", "--map-current-user", "--net"]
    assert start("work two", "--config", "select=[flax-cnn]", before=offline).wait() == 0
