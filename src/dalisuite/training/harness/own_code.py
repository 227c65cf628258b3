"""Load what `model` and `augment` name, and trace an error in it to the user's file and line."""

import importlib
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from dalisuite.common.files import value_sha256
from dalisuite.common.text import suggestion
from dalisuite.errors import InputError
from dalisuite.formats.runs import Crash, cause_of
from dalisuite.jobs.failures import place_of, shown, words_of
from dalisuite.jobs.job import Job

OWN_PACKAGE = "_dalisuite_own_"


def load(job: Job, key: str, built_in: Mapping[str, Any]) -> Any:
    """The class or function that the setting `key` names, as `FILE.py:name` or in `built_in`."""
    name = job.given[key].rpartition(":")[2]
    known = built_in
    if key in job.named_files:
        with blamed(job, key):
            known = vars(import_file(Path(job.named_files[key]).absolute(), Path.cwd()))
    if name not in known:
        raise InputError(f"{key}: there is no {job.given[key]}; {suggestion(name, known)}")
    return known[name]


def import_file(file: Path, working_folder: Path) -> ModuleType:
    sys.dont_write_bytecode = True  # the user's folders are not ours to write in
    sys.path[:] = [str(file.parent), *sys.path, str(working_folder)]
    # Inside a package of its own, the file may be called `random.py` and may import `.layers`.
    package = ModuleType(f"{OWN_PACKAGE}{value_sha256(str(file.parent))[:8]}")
    package.__path__ = [str(file.parent)]
    sys.modules.setdefault(package.__name__, package)
    return importlib.import_module(f"{package.__name__}.{file.stem}")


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
    with suppress(TypeError, OSError):
        return shown(inspect.getfile(loaded), inspect.getsourcelines(loaded)[1], job.reads)
    return None


def require_classifier(job: Job, evaluate: Callable[[Any], Any]) -> None:
    """Try a user's model on two images. `evaluate` gives its logits in evaluation mode."""
    import numpy as np

    first, second, third = np.random.default_rng(0).normal(size=(3, *job.image_shape)).astype("f4")
    logits, again = (evaluate(np.stack([first, other])) for other in (second, 3 * third + 1))
    wanted = (2, job.num_classes)
    if getattr(logits, "shape", None) != wanted:
        found = f"shape {logits.shape}" if hasattr(logits, "shape") else type(logits).__name__
        raise InputError(f"for 2 images it returns {found}; return logits of shape {wanted}")
    if not np.allclose(logits[0], again[0], rtol=1e-3, atol=1e-4, equal_nan=True):
        raise InputError(
            "in evaluation, an image's logits depend on the rest of its batch, so padding would "
            "leak into the score; let batch norm use its running averages there"
        )
