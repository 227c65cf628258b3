"""Load what `model` and `augment` name, and trace an error in it to the user's file and line."""

import importlib
import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any

from dalisuite.common.files import value_sha256
from dalisuite.common.text import suggestion
from dalisuite.errors import InputError
from dalisuite.formats.runs import Crash, cause_of
from dalisuite.jobs import notes
from dalisuite.jobs.failures import place_of, shown, words_of
from dalisuite.jobs.job import Job
from dalisuite.loading.seeding import seeded

OWN_PACKAGE = "_dalisuite_own_"


def load(job: Job, key: str, built_in: Mapping[str, Any]) -> Any:
    """The class or function that the setting `key` names, as `FILE.py:name` or in `built_in`."""
    name = job.given[key].rpartition(":")[2]
    known = built_in
    if key in job.named_files:
        with blamed(job, key):
            known = vars(import_file(Path(job.named_files[key]).absolute(), Path.cwd(), job.seed))
    if name not in known:
        raise InputError(f"{key}: there is no {job.given[key]}; {suggestion(name, known)}")
    return known[name]


def import_file(file: Path, working_folder: Path, seed: int = 0) -> ModuleType:
    """As `import proj.models.net` does in the working folder, if the file lies there."""
    sys.dont_write_bytecode = True  # the user's folders are not ours to write in
    packages = list(takewhile(lambda f: _is_package(f, working_folder), file.parents))
    root = packages[-1].parent if packages else file.parent
    homes = [folder.parent for folder in packages if (folder / "__init__.py").is_file()]
    sys.path[:] = map(str, [file.parent, *sys.path, working_folder, *homes[-1:]])
    names = [*file.parent.relative_to(root).parts, file.stem]
    found = find_spec(names[0]) if packages else None
    if not found or list(found.submodule_search_locations or ())[:1] != [str(packages[-1])]:
        # Inside a package of its own, the file may be called `random.py` and may import `.layers`.
        package = ModuleType(f"{OWN_PACKAGE}{value_sha256(str(root))[:8]}")
        package.__path__ = [str(root)]
        sys.modules.setdefault(package.__name__, package)
        names.insert(0, package.__name__)
    with seeded(seed):
        return importlib.import_module(".".join(names).removesuffix(".__init__"))


def _is_package(folder: Path, working_folder: Path) -> bool:
    if not folder.name or "." in folder.name:
        return False
    is_hidden = folder.with_suffix(".py").exists()  # a module wins over a folder that has no init
    return (folder / "__init__.py").is_file() or (
        working_folder in folder.parents and not is_hidden
    )


@contextmanager
def blamed(job: Job, key: str, loaded: Any = None) -> Iterator[None]:
    """Turn an error in the user's code, or in our use of it, into one message."""
    try:
        yield
    except Exception as error:
        if key not in job.named_files:
            raise
        words = " ".join(str(error).split()) if isinstance(error, InputError) else words_of(error)
        place = place_of(error, job.reads) or _definition(job, loaded) or job.named_files[key]
        raise Crash(f"{place}, in the {key} {job.given[key]}: {words}", cause_of(error)) from None


def _definition(job: Job, loaded: Any) -> str | None:
    loaded = getattr(loaded, "func", loaded)  # of a partial
    with suppress(TypeError, OSError):
        return shown(inspect.getfile(loaded), inspect.getsourcelines(loaded)[1], job.reads)
    return None


def warn(job: Job, warnings: Iterable[tuple[str, str]]) -> None:
    """Note each for `run.json`, with its kind, which is a `Doubt` of `results/reasons.py`."""
    for kind, text in warnings:
        print(f"{job.name}: warning: {text}", flush=True)
        notes.add(job.folder, "warning", warning=[kind, text])


def noted_warnings(job: Job) -> list[dict[str, str]]:
    """Each once, though every process and every resume notes it."""
    found = dict(note["warning"] for note in notes.of_kind(job.folder, "warning"))
    return [{"kind": kind, "text": text} for kind, text in found.items()]
