"""Install the programs that some tests need."""

import os
import shutil
import subprocess

from dalisuite.environments.installers import installer_environment, tool
from dalisuite.paths import cache_dir


def from_debian(program, *packages):
    search = f"{os.environ['PATH']}:/usr/sbin"
    if not shutil.which(program, path=search):
        remedy = f"apt-get install {' '.join(packages)}"
        assert os.geteuid() == 0, f"this test needs {program}: {remedy}"
        quiet = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        subprocess.run(["apt-get", "update", "-q"], check=True)
        subprocess.run([*remedy.split(), "-qy", "--no-install-recommends"], env=quiet, check=True)
    return shutil.which(program, path=search)


def from_conda_forge(program, version):
    prefix = cache_dir() / "test-tools" / f"{program}-{version}"
    if not (prefix / "bin" / program).exists():
        create = [tool("micromamba"), "create", "--yes", "--quiet", "--prefix", str(prefix)]
        channel = ["--override-channels", "--channel", "conda-forge"]
        spec = f"{program}={version}"
        subprocess.run([*create, *channel, spec], env=installer_environment(), check=True)
    return prefix / "bin" / program
