"""Load what `model` and `augment` name, and trace an error in it to the user's file and line."""

import dataclasses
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
from dalisuite.formats.findings import Finding
from dalisuite.formats.runs import Crash, cause_of
from dalisuite.in_image.jobs.failures import place_of, shown, words_of
from dalisuite.in_image.jobs.job import Job
from dalisuite.loading.seeding import seeded

OWN_PACKAGE = "_dalisuite_own_"


@contextmanager
def using(job: Job, key: str, built_in: Mapping[Any, Any]) -> Iterator[Any]:
    """Yield the class or function that the setting `key` names, as `FILE.py:name` or in `built_in`.

    An error in the user's code, or in the block's use of it, becomes one message.
    """
    setting, file, loaded = getattr(job.settings, key), job.named_files.get(key), None
    if not file:
        yield built_in.get(setting)
        return
    try:
        known = vars(import_file(Path(file).absolute(), Path.cwd(), job.seed))
        if (name := setting.rpartition(":")[2]) not in known:
            raise InputError(f"there is no {setting}; {suggestion(name, known)}")
        loaded = known[name]
        yield loaded
    except Exception as error:
        words = " ".join(str(error).split()) if isinstance(error, InputError) else words_of(error)
        place = place_of(error, job.local_files) or _definition(job, loaded) or file
        raise Crash(f"{place}, in the {key} {setting}: {words}", cause_of(error)) from None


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


def _definition(job: Job, loaded: Any) -> str | None:
    loaded = getattr(loaded, "func", loaded)  # of a partial
    with suppress(TypeError, OSError):
        return shown(inspect.getfile(loaded), inspect.getsourcelines(loaded)[1], job.local_files)
    return None


def note(job: Job, key: str, findings: Iterable[Finding]) -> None:
    """Keep for `run.json` what was found in the file that the setting `key` names."""
    for finding in findings:
        file = job.named_files[key]
        print(
            f"{job.name}: {file} has the fault `{finding.kind}`, and fails unless `accept` names it"
        )
        job.findings.append(dataclasses.replace(finding, file=file))
