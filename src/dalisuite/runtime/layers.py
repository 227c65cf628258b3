"""Build a stack as a layer: a folder with the packages that differ, used over the locked image."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from dalisuite.errors import InputError
from dalisuite.runtime import apptainer
from dalisuite.runtime.cache import TRIAL_DOWNLOADS, building, discard, layers_dir, lock_of
from dalisuite.runtime.images import LINKER, Image
from dalisuite.runtime.installers import installer_environment, run_uv, uv_reason
from dalisuite.runtime.outcomes import BadStack, StackOutcome
from dalisuite.runtime.requirements import for_uv, hashes_in

_APPTAINER_FAILED = 255
# A user's image may keep its packages anywhere, so these go before them on the path.
_ENTER_OWN = """layer=$(dirname "$(readlink -f "$0")")
export PYTHONPATH="$layer/packages${PYTHONPATH:+:$PYTHONPATH}"
exec "$@"
"""


def ensure_layer(image: Image, base: Path) -> Path:
    """`base` is the path of the locked image. A layer gets its name once its imports work."""
    layer = _place(image)
    with building(layer) as scratch:
        if not layer.is_dir():
            start = time.monotonic()
            _build(image, base, scratch)
            print(f"{image.label}: ready ({time.monotonic() - start:.0f} s)", flush=True)
            scratch.rename(layer)
    return layer


def discard_layer(image: Image) -> None:
    """Free the disk that a trial's layer took, its downloads included."""
    if not (image.is_trial and image.has_layer):
        return
    layer = _place(image)
    with lock_of(layer):
        if layer.is_dir():
            discard(layer)
    if installed := _difference(image)[0]:
        run_uv(["cache", "clean", "--quiet", *installed], env=_environment(image))


def _place(image: Image) -> Path:
    return layers_dir() / f"{'trial-' if image.is_trial else ''}{image.label}"


def _difference(image: Image) -> tuple[dict[str, str], list[str]]:
    """The lock's lines to install, and the image's packages to hide."""
    old, new = image.base.entries, image.entries
    installed = {name: line for name, line in new.items() if line != old.get(name)}
    return installed, [name for name in old if old[name] != new.get(name)]


def _environment(image: Image) -> dict[str, str]:
    apart = {"UV_CACHE_DIR": str(layers_dir() / TRIAL_DOWNLOADS)} if image.is_trial else {}
    return installer_environment() | apart


def _build(image: Image, base: Path, layer: Path) -> None:
    installed, dropped = _difference(image)
    print(f"{image.label}: installing {', '.join(installed)}", flush=True)
    if image.source:
        _install(image, installed, packages := layer / "packages")
        (layer / "enter").write_text(_ENTER_OWN)
        check = [*image.base.python, "-c", f"import nvidia.dali.plugin.jax, {image.name}"]
    else:
        packages = layer / f"lib/python{image.python_version.rpartition('.')[0]}/site-packages"
        _install(image, installed, packages)
        _link(image, base, layer, dropped)
        check = ["/.singularity.d/test"]  # it also compiles what jobs import, and nothing else
    done = _inside(base, layer, ["/bin/sh", str(layer / "enter"), *check])
    if done.returncode == _APPTAINER_FAILED:
        raise InputError(f"Apptainer could not start {image.label}: {done.stderr[-600:]}")
    if done.returncode:
        raise BadStack(
            StackOutcome.UNIMPORTABLE, _import_error(done).replace(f"{packages}{os.sep}", "")
        )


def _link(image: Image, base: Path, layer: Path, dropped: list[str]) -> None:
    linker = shutil.copyfile(LINKER, layer / LINKER.name)
    done = _inside(base, layer, ["python3", "-I", str(linker), str(layer), *dropped])
    if done.returncode:
        raise InputError(f"{image.label} could not be linked to its image: {done.stderr[-600:]}")


def _install(image: Image, entries: dict[str, str], target: Path) -> None:
    wishes, lines = image.wishes, dict(entries)
    for wanted in wishes.requirements:
        if wanted.url and (hashes := hashes_in(entries.get(wanted.name, ""))):
            # The package keeps this address, from which a job learns which build it has.
            address = f"{for_uv(wanted).partition('#')[0]}#sha256={hashes[0]}"
            lines[wanted.name] = f"{address} --hash=sha256:{hashes[0]}"
    has_commits = any(" @ git+" in line for line in entries.values())  # which have no hash
    done = run_uv(
        ["pip", "install", "--quiet", "--color=never", "--target", str(target)]
        + [*image.uv_target, *["--require-hashes"] * (not has_commits), "--no-deps", "-r", "-"],
        input="".join(f"{line}\n" for line in [*wishes.options, *lines.values()]),
        env=_environment(image),
    )
    sys.stderr.write(done.stderr)
    if done.returncode:
        raise BadStack(StackOutcome.UNINSTALLABLE, uv_reason(done.stderr))


def _inside(base: Path, layer: Path, command: list[str]) -> subprocess.CompletedProcess[str]:
    start = apptainer.check_command(base, layer)
    done = subprocess.run([*start, *command], capture_output=True, text=True, errors="replace")
    sys.stderr.write(done.stdout + done.stderr)
    return done


def _import_error(done: subprocess.CompletedProcess[str]) -> str:
    """The package that was being imported, and the error's own line."""
    _, found, trace = done.stderr.rpartition("Traceback (most recent call last):\n")
    if not found:
        missing = re.findall("^MISSING .*", done.stdout, re.MULTILINE)
        last = missing or done.stderr.strip().splitlines()[-1:]
        return f"the imports end with code {done.returncode}: {'; '.join(last)}"[:900]
    line = next((line for line in trace.splitlines() if not line.startswith(" ")), "")
    package = re.search(r'File ".*?/site-packages/((?:nvidia/)?\w+)', trace)
    return (f"import {package[1].replace('/', '.')}: {line}" if package else line)[:900]
