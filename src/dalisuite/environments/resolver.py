"""Ask the user's package index, through uv, for a stack's lock and for a package's releases."""

import contextlib
import re
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from dalisuite.common.files import write_text
from dalisuite.environments.images import Image
from dalisuite.environments.installers import Unanswered, Unresolvable, run_uv
from dalisuite.environments.pins import listed
from dalisuite.environments.requirements import (
    DALI,
    family,
    for_uv,
    hashes_in,
    is_git,
    lock_entries,
    naming,
    text_of,
    version_in,
    with_extras,
)

# What each option of a list does that its author may not expect.
_HINTS = {
    "--no-index": "your list's --no-index also holds for the image's own packages, so remove it "
    "and name your wheels by their paths",
    "--index-url": "your list's --index-url also holds for the image's own packages, so if it "
    "lacks those, write --extra-index-url",
    "--extra-index-url": "a package that your list's --extra-index-url has comes from there alone",
}


def lock_stacks(images: Iterable[Image], anew: bool = False) -> None:
    """Write each lock that is not there yet. Only `anew` moves one to what the index has gained."""
    for image in images:
        if image.packages and (anew or not Path(image.lock).exists()):
            print(f"Locking {' '.join(image.packages)} for {image.name}", file=sys.stderr)
            with naming(f"config.images.packages.{image.name}"):
                _lock_again(image, anew)


def _lock_again(image: Image, anew: bool) -> None:
    """If dalisuite's locks or a wheel changed, the lock before keeps what it chose for the user."""
    beside = Path(image.lock).parent.glob(f"{image.name}-{image.flavour}-*.lock")
    earlier = next((lock for lock in beside if text_of(lock).startswith(_heading(image))), None)
    names = {wanted.name for wanted in image.requested.requirements}
    if anew or earlier is None:
        return lock_stack(image, image.base.entries, anew=names)
    ours = {name: line for name, line in image.base.entries.items() if name not in names}
    lock_stack(image, lock_entries(earlier) | ours, anew=set())
    earlier.rename(earlier.with_suffix(".earlier"))


def lock_stack(image: Image, preferred: dict[str, str], anew: set[str]) -> None:
    """Packages keep their `preferred` entries unless they must move. Those in `anew` never do."""
    requested = image.requested
    kept = {n: line for n, line in preferred.items() if n not in anew}
    asked = [_as_kept(wanted, kept.get(wanted.name, "")) for wanted in requested.requirements]
    ours = list(listed(image.base_lock.with_suffix(".in")))  # a user's image has no such list
    # Another build of DALI takes the place of ours, be it asked for or a dependency.
    without_dali = [each for each in ours if each.name != DALI]
    entries = _resolve(
        image, asked, without_dali if DALI in requested.families else ours, kept, anew
    )
    if len(_builds_of_dali(entries)) > 1:
        entries = _resolve(image, asked, without_dali, kept, anew)
    if len(builds := _builds_of_dali(entries)) > 1:
        raise Unresolvable(f"{' and '.join(builds)} hold the same files; ask for one of them")
    base = image.base.entries
    require_as_asked(asked, {name: version_in(line) for name, line in entries.items()})
    if "index-url " in " ".join(requested.options):
        moved = [n for n, line in entries.items() if line != base.get(n) and " @ " not in line]
        _require_pips_choice(image, [*moved, *(str(each) for each in asked if not each.url)])
    for name in requested.hashes.keys() & entries.keys():
        narrowed = _narrowed(image, entries[name], requested.hashes[name])
        if entries[name] != base.get(name):
            entries[name] = narrowed
    if image.source:  # its list has no hashes, and nothing can be taken out of it
        entries = base | {n: line for n, line in entries.items() if line.split()[0] != base.get(n)}
    # A wheel goes by its name and hash, so that it is the same stack wherever the wheel lies.
    text = re.sub(r" @ file:\S*/", " @ ", "\n".join(entries.values()))
    write_text(Path(image.lock), f"{_heading(image)}{text}\n")


def require_as_asked(asked: Iterable[Requirement], versions: dict[str, str]) -> None:
    """As in `locked_versions`, the version of a wheel or a commit has several words."""
    for wanted in asked:
        found = versions.get(wanted.name, "")
        is_fitting_release = re.fullmatch(r"\S+", found) and wanted.specifier.contains(found, True)
        if " " not in found and (wanted.url or not is_fitting_release):
            raise Unanswered(
                f"{wanted} was asked for, and uv gave {found or 'none'}; look for an override or "
                "an exclusion in your UV_ variables and in ~/.config/uv/uv.toml"
            )


def _heading(image: Image) -> str:
    return f"# Stack lock, format 1: {' '.join(image.requested.lines)}\n"


def _as_kept(wanted: Requirement, entry: str) -> Requirement:
    """uv would follow a branch to its newest commit."""
    if is_git(wanted) and " @ git+" in entry:
        return Requirement(f"{with_extras(wanted)} @ {entry.split()[2]}")
    return wanted


def _builds_of_dali(names: Iterable[str]) -> list[str]:
    return [name for name in names if family(name) == DALI]


def _require_pips_choice(image: Image, wanted: list[str]) -> None:
    """pip takes the newest release of any index, and uv that of the first that has the package.

    pip's rule lets a stranger's package pass for a private one, so it is only asked, never used.
    """
    ours = _compile(image, wanted, ["--no-deps"]).split()
    is_alone = "--index-url " in " ".join(image.requested.options)  # it ends the shell's indexes
    shell = {"UV_INDEX": "", "UV_EXTRA_INDEX_URL": ""} if is_alone else {}
    pips = _compile(image, wanted, ["--no-deps", "--index-strategy=unsafe-best-match"], **shell)
    for pin in sorted(set(pips.split()) - set(ours)):
        raise Unanswered(
            f"with your list's --index-url or --extra-index-url, pip would take {pin} and uv "
            "another release, from another index; pin the one that you mean, or give its address"
        )


def _narrowed(image: Image, entry: str, allowed: Sequence[str]) -> str:
    """A lock's line, for the files with the `allowed` hashes."""
    pin = entry.partition(" --hash")[0]
    for algorithm in {each.partition(":")[0] for each in allowed} - {"sha256"}:
        # Locks hold only SHA-256, so uv checks any other hash now, on the file itself.
        line = " --hash=".join([pin, *(each for each in allowed if each.startswith(algorithm))])
        with tempfile.TemporaryDirectory() as scratch:
            command = ["pip", "install", "--no-deps", f"--target={scratch}", *image.uv_target]
            run_uv(*command, "-r", "-", lines="\n".join([*image.requested.options, line]))
    if "sha256:" not in " ".join(allowed):
        return entry
    if not (shared := [each for each in hashes_in(entry) if f"sha256:{each}" in allowed]):
        raise Unresolvable(
            f"no file of {pin.partition(' ')[0]} has a hash that your list gives; if the package "
            "is on an index of your own, set UV_INDEX, and if it was rebuilt, renew the list"
        )
    return " --hash=sha256:".join([pin, *shared])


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
        "override": [by_name.get(each.name, str(each)) for each in overrides],
        "constraint": [for_uv(each) for each in image.requested.constraints],
    }
    with tempfile.TemporaryDirectory() as scratch:
        options = ["--generate-hashes", *(f"--refresh-package={name}" for name in anew)]
        for option, lines in files.items():
            Path(scratch, f"{option}.txt").write_text("\n".join(lines))
            options.append(f"--{option}={scratch}/{option}.txt")

        def attempt(holds: bool) -> None:
            base = [loosened(each, each.name in by_name, holds) for each in ours]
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
    with contextlib.suppress(Unresolvable):
        if newest(image, f"{package}=={version}") != version:
            return f"{package}==={version}"
    return f"{package}=={version}"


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


def loosened(ours: Requirement, is_asked_for: bool = False, holds: bool = False) -> str:
    """Upper bounds stay, since they name a known fault. Pins stay for as long as they can."""
    kept = () if is_asked_for else ("<", "<=", "!=", *(["=="] if holds else []))
    return with_extras(ours) + ",".join(str(s) for s in ours.specifier if s.operator in kept)


def _compile(image: Image, wanted: Sequence[str], options: Sequence[str], **variables: str) -> str:
    given = image.requested.options
    if "--pre" in given and "--prerelease" not in " ".join(options):
        options = [*options, "--prerelease=allow"]  # uv passes over that line
    command = "pip compile - --no-header --no-annotate".split()
    lines = "\n".join([*given, *wanted])
    try:
        return run_uv(*command, *image.uv_target, *options, lines=lines, **variables)
    except Unresolvable as error:
        hints = [hint for option, hint in _HINTS.items() if option in lines]
        raise Unresolvable("; ".join([str(error).rstrip("."), *hints])) from None
