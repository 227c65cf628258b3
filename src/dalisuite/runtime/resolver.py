"""Ask the user's package index, through uv, for a stack's lock and for a package's releases."""

import re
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
from dalisuite.runtime.installers import run_uv, uv_reason
from dalisuite.runtime.pins import listed
from dalisuite.runtime.requirements import (
    DALI,
    family,
    for_uv,
    hashes_in,
    is_git,
    lock_entries,
    text_of,
    with_extras,
)


class Unresolvable(InputError):
    """The index answered, and has no versions that fit."""


def lock_stacks(images: Iterable[Image]) -> None:
    """Write each lock that is not there yet. One that is stays, whatever the index gains."""
    for image in images:
        if image.packages and not Path(image.lock).exists():
            print(f"Locking {' '.join(image.packages)} for {image.name}", file=sys.stderr)
            try:
                _lock_again(image)
            except InputError as error:
                raise InputError(f"config.images.packages.{image.name}: {error}") from None


def _lock_again(image: Image) -> None:
    """If dalisuite's locks or a wheel changed, the lock before keeps what it chose for the user."""
    beside = Path(image.lock).parent.glob(f"{image.name}-{image.flavour}-*.lock")
    heading = _heading(image)
    earlier = [lock for lock in beside if text_of(lock).startswith(heading)]
    chosen = {name: line for lock in earlier for name, line in lock_entries(lock).items()}
    names = {wanted.name for wanted in image.wishes.requirements}
    preferred = chosen | image.base.entries
    preferred |= {name: chosen[name] for name in names & chosen.keys()}
    lock_stack(image, preferred, anew=set() if earlier else names)
    for lock in earlier:
        lock.rename(lock.with_suffix(".earlier"))


def lock_stack(image: Image, preferred: dict[str, str], anew: set[str]) -> None:
    """Packages keep their `preferred` entries unless they must move. Those in `anew` never do."""
    wishes, kept = image.wishes, {n: line for n, line in preferred.items() if n not in anew}
    asked = [_as_kept(wanted, kept.get(wanted.name, "")) for wanted in wishes.requirements]
    ours = [] if image.source else listed(image.base_lock.with_suffix(".in"))
    ours = [each for each in ours if not _is_replaced(each, [a.name for a in asked])]
    entries = _resolve(image, asked, ours, kept, anew)
    if replaced := [each for each in ours if _is_replaced(each, entries)]:  # by a dependency
        entries = _resolve(image, asked, [o for o in ours if o not in replaced], kept, anew)
    if len(builds := [name for name in entries if family(name) == DALI]) > 1:
        raise Unresolvable(f"{' and '.join(builds)} hold the same files; ask for one of them")
    base = image.base.entries
    for name in wishes.hashes.keys() & entries.keys():
        narrowed = _narrowed(entries[name], wishes.hashes[name])
        entries[name] = entries[name] if entries[name] == base.get(name) else narrowed
    if image.source:  # its list has no hashes, and nothing can be taken out of it
        entries = base | {n: line for n, line in entries.items() if line.split()[0] != base.get(n)}
    # A wheel goes by its name and hash, so that it is the same stack wherever the wheel lies.
    lines = [re.sub(r" @ file:\S*/", " @ ", line) + "\n" for line in entries.values()]
    write_text(Path(image.lock), "".join([_heading(image), *lines]))


def _heading(image: Image) -> str:
    return f"# Stack lock, format 1: {' '.join(image.wishes.lines)}\n"


def _as_kept(wanted: Requirement, entry: str) -> Requirement:
    """uv would follow a branch to its newest commit."""
    if is_git(wanted) and " @ git+" in entry:
        return Requirement(f"{with_extras(wanted)} @ {entry.split()[2]}")
    return wanted


def _is_replaced(ours: Requirement, names: Iterable[str]) -> bool:
    return any(name != _name(ours) and family(name) == family(_name(ours)) for name in names)


def _narrowed(entry: str, allowed: Sequence[str]) -> str:
    pin = entry.partition(" --hash")[0]
    if not (shared := [each for each in hashes_in(entry) if each in allowed]):
        raise Unresolvable(
            f"no file of {pin.partition(' ')[0]} has a hash that your list gives; if the package "
            "is on an index of your own, set UV_INDEX, and if it was rebuilt, renew the list"
        )
    return " ".join([pin, *(f"--hash=sha256:{each}" for each in shared)])


def _resolve(
    image: Image,
    asked: list[Requirement],
    ours: list[Requirement],
    kept: dict[str, str],
    anew: set[str],
) -> dict[str, str]:
    by_name = {wanted.name: for_uv(wanted) for wanted in asked}
    overrides = listed(image.ingredients["wheels"].with_name(f"{image.name}.overrides"))
    files = {
        "output-file": [line for line in kept.values() if " @ " not in line],  # uv keeps what fits
        # An override outranks every requirement, so the user's takes the place of ours.
        "override": [by_name.get(_name(each), str(each)) for each in overrides],
        "constraint": [for_uv(each) for each in image.wishes.constraints],
    }
    with tempfile.TemporaryDirectory() as scratch:
        options = ["--generate-hashes", *(f"--refresh-package={name}" for name in anew)]
        for option, lines in files.items():
            Path(scratch, f"{option}.txt").write_text("".join(f"{line}\n" for line in lines))
            options.append(f"--{option}={scratch}/{option}.txt")

        def attempt(holds: bool) -> None:
            base = [loosened(each, _name(each) in by_name, holds) for each in ours]
            _compile(image, [*map(for_uv, asked), *base], options)

        try:  # left to itself, the resolver would move JAX to spare a minor package
            attempt(holds=True)
        except Unresolvable:
            attempt(holds=False)
        return lock_entries(Path(scratch, "output-file.txt"))


def newest(image: Image, requirement: str, *options: str) -> Version:
    """The newest release that fits `requirement` and the image's Python, whatever it needs."""
    answer = _compile(image, [requirement], ["--no-deps", "--upgrade", *options])
    return Version(answer.split("==")[1].split()[0])


def exactly(image: Image, package: str, version: Version) -> str:
    """A requirement for that release alone: `==1.0` would prefer a build such as 1.0+cu13."""
    try:
        is_exact = newest(image, f"{package}=={version}") == version
    except Unresolvable:
        is_exact = True
    return f"{package}{'==' if is_exact else '==='}{version}"


def releases_between(image: Image, package: str, low: Version, high: Version) -> list[Version]:
    """In order, without the ends. uv lists none, and pip's list may be of another index."""
    previews = f"--prerelease={'allow' if low.is_prerelease or high.is_prerelease else 'disallow'}"
    found: list[Version] = []
    while True:
        # `<` takes no local version, and leaves out the previews of its own.
        top = (found[-1] if found else high).public
        seen = "".join(f",!={version}" for version in found if version.public == top)
        try:
            found.append(newest(image, f"{package}>={low.public},<={top}{seen}", previews))
        except Unresolvable:
            return [version for version in reversed(found) if low < version < high]


def _name(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def loosened(ours: Requirement, is_asked_for: bool = False, holds: bool = False) -> str:
    """Upper bounds stay, since they name a known fault. Pins stay for as long as they can."""
    kept = () if is_asked_for else ("<", "<=", "!=", *(["=="] if holds else []))
    return with_extras(ours) + ",".join(str(s) for s in ours.specifier if s.operator in kept)


def _compile(image: Image, wanted: Sequence[str], options: Sequence[str]) -> str:
    given = image.wishes.options
    if "--pre" in given and not any(each.startswith("--prerelease") for each in options):
        options = [*options, "--prerelease=allow"]  # uv passes over that line
    done = run_uv(
        ["pip", "compile", "-", "--no-header", "--no-annotate", "--color=never"]
        + [*image.uv_target, *options],
        input="".join(f"{line}\n" for line in [*given, *wanted]),
    )
    if done.returncode:
        kind = Unresolvable if "No solution found" in done.stderr else InputError
        raise kind(uv_reason(done.stderr))
    return done.stdout
