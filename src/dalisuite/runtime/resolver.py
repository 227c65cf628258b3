"""Ask the user's package index, through uv, for a stack's lock and for a package's releases."""

import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from dalisuite.common.files import write_text
from dalisuite.errors import InputError
from dalisuite.runtime.images import Image
from dalisuite.runtime.installers import installer_environment, tool, uv_reason
from dalisuite.runtime.pins import listed
from dalisuite.runtime.requirements import lock_entries, parse_requirement, text_of


class Unresolvable(InputError):
    """The index answered, and has no versions that fit."""


def lock_stacks(images: Iterable[Image]) -> None:
    """Write each lock that is not there yet. One that is stays, whatever the index gains."""
    for image in images:
        if image.packages and not Path(image.lock).exists():
            print(f"Locking {' '.join(image.packages)} for {image.name}", file=sys.stderr)
            try:
                lock_stack(image, image.base)
            except InputError as error:
                raise InputError(f"config.images.packages.{image.name}: {error}") from None


def lock_stack(image: Image, start: Image) -> None:
    """What `image` does not ask for anew stays as it is in `start`, unless it must move."""
    asked = [parse_requirement(text) for text in image.packages]
    names, base = {wanted.name for wanted in asked}, image.ingredients["wheels"]
    ours = listed(base.with_suffix(".in"))
    heading = f"# Stack lock, format 1: {' '.join(image.packages)}\n"
    # A lock of this request over dalisuite's earlier locks keeps what it chose for the user.
    beside = Path(image.lock).parent.glob(f"{image.name}-{image.flavour}-*.lock")
    earlier = [lock for lock in beside if text_of(lock).startswith(heading)]
    chosen = {name: line for lock in earlier for name, line in lock_entries(lock).items()}
    preferred = chosen | lock_entries(Path(start.lock or base))
    preferred |= {name: chosen[name] for name in names & chosen.keys()}
    anew = [wanted for wanted in asked if not (earlier or str(wanted) in start.packages)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "stack.lock").write_text("\n".join(preferred.values()))  # uv keeps what fits
        options = [f"--output-file={folder / 'stack.lock'}", "--generate-hashes"]
        options += [f"--upgrade-package={a.name}" for a in anew]
        if overrides := listed(base.with_name(f"{image.name}.overrides")):
            # An override outranks every requirement, so the user's takes the place of ours.
            lines = [next((a for a in asked if a.name == _name(o)), o) for o in overrides]
            (folder / "overrides.txt").write_text("".join(f"{line}\n" for line in lines))
            options.append(f"--override={folder / 'overrides.txt'}")
        try:  # left to itself, the resolver would move JAX to spare a minor package
            held = [_loosened(each, _name(each) in names, holds=True) for each in ours]
            _compile(image, [*asked, *held], options)
        except Unresolvable:
            freed = [_loosened(each, _name(each) in names, holds=False) for each in ours]
            _compile(image, [*asked, *freed], options)
        write_text(Path(image.lock), heading + (folder / "stack.lock").read_text())
    for lock in earlier:
        lock.rename(lock.with_suffix(".earlier"))


def newest(image: Image, requirement: str) -> Version:
    """The newest release that fits `requirement` and the image's Python, whatever it needs."""
    answer = _compile(image, [requirement], ["--no-deps", "--upgrade"])
    return Version(answer.split("==")[1].split()[0])


def releases_between(image: Image, package: str, low: Version, high: Version) -> list[Version]:
    """In order, without the ends. uv lists none, and pip's list may be of another index."""
    found = [high]
    while True:
        try:
            found.append(newest(image, f"{package}>{low},<{found[-1]}"))
        except Unresolvable:
            return found[:0:-1]


def _name(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def _loosened(ours: Requirement, is_asked_for: bool, holds: bool) -> str:
    """Upper bounds stay, since they name a known fault. Pins stay for as long as they can."""
    kept = () if is_asked_for else ("<", "<=", "!=", *(["=="] if holds else []))
    extras = f"[{','.join(sorted(ours.extras))}]" if ours.extras else ""
    return ours.name + extras + ",".join(str(s) for s in ours.specifier if s.operator in kept)


def _compile(image: Image, wanted: Sequence[object], options: Sequence[str]) -> str:
    done = subprocess.run(
        [tool("uv"), "pip", "compile", "-", "--no-header", "--no-annotate", "--color=never"]
        + [*image.uv_target, *options],
        input="".join(f"{line}\n" for line in wanted),
        env=installer_environment(),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        kind = Unresolvable if "No solution found" in done.stderr else InputError
        raise kind(uv_reason(done.stderr))
    return done.stdout
