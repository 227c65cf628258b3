"""Build a stack as a layer: a folder with the packages that differ, used over the locked image."""

import json
import re
import shutil
import time
from importlib.metadata import distributions
from pathlib import Path
from subprocess import CompletedProcess

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dalisuite.environments import cache
from dalisuite.environments.apptainer import run_apart
from dalisuite.environments.build import import_check
from dalisuite.environments.images import LINKER, Image
from dalisuite.environments.installers import Unanswered, run_uv
from dalisuite.environments.outcomes import BadStack, StackOutcome
from dalisuite.environments.requirements import for_uv, hashes_in
from dalisuite.environments.resolver import require_as_asked
from dalisuite.errors import InputError

_APPTAINER_FAILED = 255
# A user's image may keep its packages anywhere, so these go before them on the path.
_ENTER_OWN = """layer=$(dirname "$(readlink -f "$0")")
export PYTHONPATH="$layer/packages${PYTHONPATH:+:$PYTHONPATH}"
exec "$@"
"""


def ensure_layer(image: Image, base: Path) -> Path:
    """`base` is the path of the locked image. A layer gets its name once its imports work."""
    return cache.ensure(_place(image), lambda scratch: _build(image, base, scratch))


def failure_of(image: Image) -> BadStack | None:
    """Why the rule `image` could not build its layer. What is no fault of the stack is raised."""
    if not Path(image.fault).exists():
        return None
    fault = json.loads(Path(image.fault).read_bytes())
    if "outcome" not in fault:
        raise Unanswered(fault["reason"])
    return BadStack(StackOutcome(fault["outcome"]), fault["reason"])


def discard_layer(image: Image) -> None:
    """Free the disk that a trial's layer took, its downloads included."""
    if not (image.is_trial and image.has_layer):
        return
    with cache.lock_of(_place(image)):
        cache.discard(_place(image))
    if installed := _difference(image)[0]:
        run_uv("cache", "clean", *_downloads(image), *installed)


def _place(image: Image) -> Path:
    return cache.layers_dir() / f"{'trial-' if image.is_trial else ''}{image.label}"


def _difference(image: Image) -> tuple[dict[str, str], list[str]]:
    """The lock's lines to install, and the image's packages to hide."""
    old, new = image.base.entries, image.entries
    installed = {name: line for name, line in new.items() if line != old.get(name)}
    return installed, [name for name in old if old[name] != new.get(name)]


def _downloads(image: Image) -> list[str]:
    """Those of trials lie apart, so that they can be cleared alone."""
    return [f"--cache-dir={cache.layers_dir() / cache.TRIAL_DOWNLOADS}"] if image.is_trial else []


def _build(image: Image, base: Path, layer: Path) -> None:
    start = time.monotonic()
    installed, dropped = _difference(image)
    print(f"{image.label}: installing {', '.join(installed)}", flush=True)
    if image.source:
        packages = layer / "packages"
        _install(image, installed, packages)
        (layer / "enter").write_text(_ENTER_OWN)
    else:
        packages = layer / f"lib/python{image.python_version.rpartition('.')[0]}/site-packages"
        _install(image, installed, packages)
        linker = shutil.copy(LINKER, layer)
        if run_apart(base, ["python3", "-I", linker, layer, *dropped], layer).returncode:
            raise InputError(f"{image.label} could not be linked to its image; see above")
    done = run_apart(base, ["/bin/sh", layer / "enter", *import_check(image)], layer)
    if done.returncode == _APPTAINER_FAILED:
        raise InputError(f"Apptainer could not start {image.label}: {done.stderr[-600:]}")
    if done.returncode:
        reason = _import_error(done).replace(f"{packages}/", "")
        raise BadStack(StackOutcome.UNIMPORTABLE, reason[:900])
    print(f"{image.label}: ready ({time.monotonic() - start:.0f} s)", flush=True)


def _install(image: Image, entries: dict[str, str], target: Path) -> None:
    requested, lines = image.requested, dict(entries)
    for wanted in requested.requirements:
        if wanted.url and (hashes := hashes_in(entries.get(wanted.name, ""))):
            # The package keeps this address, from which a job learns which build it has.
            address = f"{for_uv(wanted).partition('#')[0]}#sha256={hashes[0]}"
            lines[wanted.name] = f"{address} --hash=sha256:{hashes[0]}"
    text = "\n".join([*requested.options, *lines.values()])
    options = [f"--target={target}", "--no-deps", *image.uv_target, *_downloads(image)]
    if " @ git+" not in text:  # a commit has no hash
        options.append("--require-hashes")
    try:
        run_uv("pip", "install", *options, "-r", "-", lines=text)
    except Unanswered:
        raise
    except InputError as error:
        raise BadStack(StackOutcome.UNINSTALLABLE, str(error)) from None
    there = distributions(path=[str(target)])
    locked = (Requirement(line.split()[0]) for line in entries.values())
    require_as_asked(locked, {canonicalize_name(each.name): each.version for each in there})


def _import_error(done: CompletedProcess[str]) -> str:
    """The package that was being imported, and the error's own line."""
    _, found, trace = done.stderr.rpartition("Traceback (most recent call last):\n")
    if not found:
        last = re.findall("MISSING .*", done.stdout) or trace.strip().splitlines()[-1:]
        return f"the imports end with code {done.returncode}: {'; '.join(last)}"
    line = re.sub(r"(?m)^ .*\n", "", trace).partition("\n")[0]  # the frames are indented
    package = re.search(r'File ".*?/site-packages/((?:nvidia/)?\w+)', trace)
    return f"import {package[1].replace('/', '.')}: {line}" if package else line
