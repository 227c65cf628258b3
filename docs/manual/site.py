"""Build the site with Sphinx, and put it in place whole."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from dalisuite.errors import InputError
from manual.pages import gather

_LISTING = ".files"


def build(project: Path, lessons: Mapping[Path, Path], data: Path, site: Path) -> None:
    """`lessons` maps each lesson's path in `project` to its run's folder. They read `data`."""
    site.parent.mkdir(parents=True, exist_ok=True)
    listing = site / _LISTING
    ours = listing.read_text().splitlines() if listing.exists() else []
    if foreign := sorted(set(_files(site)).difference(ours)):
        raise InputError(f"dalisuite did not write {site / foreign[0]}; move it, and try again")
    with tempfile.TemporaryDirectory(prefix=".site-", dir=site.parent) as folder:
        sources, html = Path(folder, "sources").absolute(), Path(folder, "html")
        gather(project, lessons, data, sources)
        sphinx = [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning", "--no-color"]
        sphinx += ["--conf-dir", str(project / "docs"), "--doctree-dir", f"{folder}/doctrees"]
        done = subprocess.run([*sphinx, sources, html], capture_output=True, text=True)
        if done.returncode:
            faults = done.stderr.replace(f"{sources}/", "").strip()
            raise InputError(f"the pages have faults, so {site} stays as it was:\n{faults}")
        (html / _LISTING).write_text("\n".join([_LISTING, *_files(html)]))
        if site.exists():
            shutil.move(site, f"{folder}/old")
        html.rename(site)


def _files(folder: Path) -> list[str]:
    return [str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()]
