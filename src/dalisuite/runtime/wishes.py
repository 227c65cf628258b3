"""All that a list such as `images.packages.flax` asks for, with the files that it names."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement

from dalisuite.common.digests import remembered_sha256
from dalisuite.common.text import encoding_of, printable
from dalisuite.errors import InputError
from dalisuite.runtime import project_locks
from dalisuite.runtime.requirements import (
    family,
    hashes_in,
    parse_requirement,
    require_no_secret,
    wheel_path,
)

_OPTION = re.compile(r"(--[a-z-]+|-[rcif])[\s=]*(.*)")
_LONG = {"-r": "--requirement", "-c": "--constraint", "-i": "--index-url", "-f": "--find-links"}
_FOR_UV = "--index-url --extra-index-url --find-links --no-index --pre --only-binary --no-binary"
_NEEDLESS = "--require-hashes --prefer-binary --trusted-host --use-feature"
_SUFFIXES = (".txt", ".in", ".lock", ".toml")


@dataclass(frozen=True)
class Wishes:
    requirements: list[Requirement] = field(default_factory=list)
    """Those whose markers hold in the image, without the markers."""
    options: list[str] = field(default_factory=list)
    """Lines such as `--extra-index-url URL`."""
    constraints: list[Requirement] = field(default_factory=list)
    hashes: dict[str, list[str]] = field(default_factory=dict)
    """By package, the only files that may be installed."""

    @property
    def lines(self) -> list[str]:
        return [*self.options, *sorted(set(map(str, self.requirements)))]

    @property
    def families(self) -> set[str]:
        return {family(wanted.name) for wanted in self.requirements}

    @property
    def content(self) -> list[object]:
        """It changes with anything that could change the lock, a rebuilt wheel included."""
        wheels = sorted(map(remembered_sha256, filter(None, map(wheel_path, self.requirements))))
        limits = sorted(map(str, self.constraints))
        return [*self.lines, *filter(None, [wheels, limits, self.hashes])]


def named_file(word: str) -> Path | None:
    """Of `-r FILE`. A word that looks like such a file is one, and never a package."""
    option, value = _option(word)
    if option == "--requirement":
        return Path(value).expanduser()
    is_file_name = not option and word.lower().endswith(_SUFFIXES) and "://" not in word
    return Path(word).expanduser() if is_file_name else None


def normal(word: str, folder: Path = Path()) -> str:
    """One spelling for each entry of the list. Its paths count from `folder`."""
    if file := named_file(word):
        return f"-r {os.path.normpath(folder / file)}"
    if _option(word)[0]:
        return word
    if os.path.isfile(word) and not word.endswith(".whl"):
        raise InputError(
            f"{printable(word)} is a file here; write '-r FILE' if it lists requirements, "
            "or add a version if you mean a package of that name"
        )
    wanted = parse_requirement(word, folder)
    path = wheel_path(wanted)
    is_plain = path and not (wanted.extras or wanted.marker or "@" in str(path))
    return str(path if is_plain else wanted)


def read_wishes(words: Iterable[str], python: str) -> Wishes:
    """For an image with that version of Python. A word overrules what a file says of a package."""
    files, named = Wishes(), Wishes()
    for word in words:
        file = named_file(word)
        _add(files if file else named, f"-r {file}" if file else word, python, ())
    kept = [each for each in files.requirements if family(each.name) not in named.families]
    return Wishes(
        [*kept, *named.requirements],
        list(dict.fromkeys([*files.options, *named.options])),
        [c for c in (*files.constraints, *named.constraints) if c.name not in named.families],
        {w.name: files.hashes[w.name] for w in kept if w.name in files.hashes} | named.hashes,
    )


def _option(line: str) -> tuple[str, str]:
    found = _OPTION.fullmatch(line.strip())
    return (_LONG.get(found[1], found[1]), found[2].strip("'\"")) if found else ("", "")


def _add(wishes: Wishes, line: str, python: str, within: tuple[Path, ...]) -> None:
    """`within` are the files that led to this line, the last of which holds it."""
    folder, (option, value) = within[-1].parent if within else Path(), _option(line)
    if option == "--requirement":
        _add_file(wishes, folder / value, python, within)
    elif option == "--constraint":
        _add_file(limits := Wishes(), folder / value, python, within)
        wishes.constraints.extend([*limits.requirements, *limits.constraints])
    elif option in _FOR_UV.split():
        require_no_secret(value)
        is_path = option == "--find-links" and not re.search(r"://|\$\{", value)
        wishes.options.append(f"{option} {folder / value if is_path else value}".strip())
    elif option not in _NEEDLESS.split():
        wanted = parse_requirement(re.sub(r"\s+--hash[= ]\S+", "", line), folder)
        if wanted.marker and not project_locks.holds(wanted.marker, python):
            return
        if (path := wheel_path(wanted)) and not path.is_file():
            raise InputError(f"the wheel {printable(str(path))} does not exist; build it first")
        wanted.marker = None
        wishes.requirements.append(wanted)
        if hashes := hashes_in(line):
            wishes.hashes[wanted.name] = hashes


def _add_file(wishes: Wishes, file: Path, python: str, within: tuple[Path, ...]) -> None:
    if not os.path.isfile(file):
        raise InputError(f"the requirements file {printable(str(file))} does not exist")
    if any(map(file.samefile, within)):
        raise InputError(f"{file} includes itself; remove that line")
    before = len(wishes.requirements)
    for place, line in _lines(file, python):
        try:
            _add(wishes, line, python, (*within, file))
        except InputError as error:
            raise InputError(f"{file}{place}: {error}") from None
    if not within and len(wishes.requirements) == before:
        raise InputError(f"{file} names no package for Linux and the image's Python {python}")


def _lines(file: Path, python: str) -> Iterator[tuple[str, str]]:
    """Each line that says something, after the words that tell where it is."""
    data = file.read_bytes()
    text = data.decode(encoding_of(data), "replace").removeprefix("\ufeff")
    if file.suffix == ".toml" or re.search(r"^\[\[packages?\]\]", text, re.MULTILINE):
        yield from (("", line) for line in project_locks.lines_of(file, text, python))
        return
    begun = ""
    for number, line in enumerate([*text.splitlines(), ""], 1):
        begun += re.sub(r"(^|\s)#.*", "", line).rstrip()
        if begun.endswith("\\"):
            begun = begun[:-1]
        elif begun:
            yield f" line {number}", " ".join(begun.split())
            begun = ""
