"""Building the host or an image leaves none of its downloads in the cache."""

import re
import shutil
import subprocess

import pytest
from working import CHECKOUT

from dalisuite.environments.installers import install
from dalisuite.environments.requirements import lock_entries


@pytest.fixture
def small(tmp_path, monkeypatch):
    """A checkout whose host holds only Python, uv and one wheel, in a project that shuns that."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "uv.toml").write_text('exclude-dependencies = ["natsort"]')
    for name in ("UV_CACHE_DIR", "CONDA_PKGS_DIRS", "MAMBA_ROOT_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DALISUITE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "envs").mkdir()
    conda = (CHECKOUT / "envs/host.conda.lock").read_text()
    (tmp_path / "envs/host.conda.lock").write_text(
        "".join(re.findall(r"(?m)^(?:python|uv)=.*\n", conda))
    )
    (tmp_path / "envs/host.lock").write_text(lock_entries(CHECKOUT / "envs/host.lock")["natsort"])
    return tmp_path


def test_the_host_is_all_that_its_build_leaves(small, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    (small / "src").mkdir()
    (small / "src/dalisuite.py").write_text("import natsort")
    subprocess.run([shutil.copy(CHECKOUT / "suite", small)], check=True)
    (host,) = (folder for folder in small.glob("cache/*/*") if folder.is_dir())
    assert any(host.glob("lib/*/site-packages/natsort/__pycache__/*.pyc"))


def test_an_images_packages_are_compiled_and_their_downloads_gone(small):
    prefix = small / "cache/images/tests/opt/env"
    install(prefix, small / "envs/host.conda.lock", small / "envs/host.lock", runs_at="/opt/env")
    assert list(prefix.parent.iterdir()) == [prefix] and not (small / "cache/packages").exists()
    assert any(prefix.glob("lib/*/site-packages/natsort/__pycache__/*.pyc"))
    assert (prefix / "bin/natsort").is_file()
