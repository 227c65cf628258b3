"""The user's code in `model/`, which is made to be handed on: sources, and what `inputs` names."""

import glob
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from dalisuite.formats.findings import Finding, fault
from dalisuite.formats.saved_model import Code
from dalisuite.in_image.jobs import notes
from dalisuite.in_image.jobs.job import Job
from dalisuite.in_image.jobs.reads import read_files
from dalisuite.in_image.training.harness.own_code import OWN_PACKAGE


def choose_files(job: Job) -> Iterator[Finding]:
    """Call this once the model has run in both modes, and before any other code of the user's.

    The first choice holds, since a later process or a resumed job sees the augmentation's files.
    """
    read = {*_local_modules(job).values(), job.named_files["model"], *read_files(job.folder)}
    # Python reads the metadata of any package that lies on its path.
    files = {
        os.path.abspath(name) for name in read if os.path.isfile(name) and ".egg-info/" not in name
    }
    named = {
        os.path.realpath(match) for text in job.settings.inputs or () for match in _matches(text)
    }
    kept = {file for file in files if file.endswith(".py") or os.path.realpath(file) in named}
    notes.add(
        job.folder,
        "code",
        kept=sorted(map(os.path.relpath, kept)),
        left=sorted(map(os.path.relpath, files - kept)),
    )
    if left := notes.of_kind(job.folder, "code")[0]["left"]:
        yield fault("unnamed-file", "model", files=left)


def copy_code(job: Job, folder: Path) -> Code:
    """The files keep their places among each other, and so their imports."""
    files = list(map(os.path.abspath, notes.of_kind(job.folder, "code")[0]["kept"]))
    is_local = any(Path(file).is_relative_to(Path.cwd()) for file in files)
    working = Path.cwd() if is_local else Path(job.named_files["model"]).parent
    homes = {}
    for name, file in _local_modules(job).items():
        if file in files and not name.startswith(OWN_PACKAGE):
            depth = name.count(".") + file.endswith("/__init__.py")
            homes[name.partition(".")[0]] = Path(file).parents[depth]
    top = os.path.commonpath([working, *homes.values(), *map(os.path.dirname, files)])

    def inside(path: str | Path) -> str:
        return str(Path("code", os.path.relpath(path, top)))

    for file in files:
        (folder / inside(file)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / inside(file))
    modules = {name: inside(home) for name, home in homes.items()}
    return Code(inside(job.named_files["model"]), inside(working), modules)


def _local_modules(job: Job) -> dict[str, str]:
    """The file of each imported module that is the user's."""
    files = {
        name: getattr(m, "__dict__", {}).get("__file__") for name, m in sys.modules.copy().items()
    }
    paths = {name: os.path.abspath(file) for name, file in files.items() if file}
    return {name: path for name, path in paths.items() if job.local_files.is_local(path)}


def _matches(text: str) -> list[str]:
    """A folder matches none of its files, since it may hold anything."""
    return [text, *glob.glob(os.path.expanduser(text), recursive=True)]
