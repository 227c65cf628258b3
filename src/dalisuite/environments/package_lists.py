"""All that a list such as `images.packages.flax` asks for, with the files that it names."""

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import pip_requirements_parser as pip
from packaging.requirements import Requirement

from dalisuite.common.digests import remembered_sha256
from dalisuite.common.text import encoding_of, printable
from dalisuite.environments import project_locks
from dalisuite.environments.requirements import (
    family,
    naming,
    parse_requirement,
    require_no_secret,
    wheel_path,
)
from dalisuite.errors import InputError

# As the parser names them. pip's other options change no version.
_FOR_UV = "index_url extra_index_urls find_links no_index pre only_binary no_binary".split()
_SUFFIXES = (".txt", ".in", ".lock", ".toml")


@dataclass(frozen=True)
class PackageList:
    requirements: list[Requirement] = field(default_factory=list)
    """Those whose markers hold in the image, without the markers."""
    options: list[str] = field(default_factory=list)
    """Lines such as `--extra-index-url URL`."""
    constraints: list[Requirement] = field(default_factory=list)
    hashes: dict[str, list[str]] = field(default_factory=dict)
    """By package, the only files that may be installed, each as `ALGORITHM:DIGEST`."""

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
        return [self.lines, wheels, sorted(map(str, self.constraints)), self.hashes]


def named_file(word: str) -> Path | None:
    """Of `-r FILE`. A word that looks like such a file is one, and never a package."""
    if named := re.fullmatch(r"(-r|--requirement)[\s=]*(.+)", word):
        return Path(named[2].strip("'\"")).expanduser()
    is_file_name = word.lower().endswith(_SUFFIXES) and not re.search("^-|://", word)
    return Path(word).expanduser() if is_file_name else None


def normal(word: str, folder: Path = Path()) -> str:
    """One spelling for each entry of the list. Its paths count from `folder`."""
    if file := named_file(word):
        return f"-r {os.path.normpath(folder / file)}"
    if re.match("--|-[cif]", word):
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


def read_package_list(words: Iterable[str], python: str) -> PackageList:
    """For an image with that version of Python. A word overrules what a file says of a package."""
    files, named = PackageList(), PackageList()
    for word in words:
        if file := named_file(word):
            _add_file(files, file, python, ())
        else:
            _add(named, word, python, ())
    kept = [each for each in files.requirements if family(each.name) not in named.families]
    return PackageList(
        [*kept, *named.requirements],
        list(dict.fromkeys([*files.options, *named.options])),
        [c for c in (*files.constraints, *named.constraints) if c.name not in named.families],
        {n: h for n, h in files.hashes.items() if family(n) not in named.families} | named.hashes,
    )


def _add(listed: PackageList, line: str, python: str, within: tuple[Path, ...]) -> None:
    """`within` are the files that led to this line, the last of which holds it."""
    require_no_secret(line)
    folder = within[-1].parent if within else Path()
    try:
        text, given, unread = pip.get_line_parser()(line)
    except (pip.OptionParsingError, ValueError) as error:
        raise InputError(str(error).partition("error: ")[2].strip() or str(error)) from None
    if unread:
        raise InputError(f"{unread[0]!r} belongs to no option; put a path with spaces in quotes")
    for name in given.requirements:
        _add_file(listed, folder / name, python, within)
    for name in given.constraints:
        _add_file(limits := PackageList(), folder / name, python, within)
        listed.constraints.extend(limits.requirements + limits.constraints)
        listed.hashes.update(limits.hashes)
    given.find_links = [_from(folder, place) for place in given.find_links]
    if given.index_url and within:  # to pip, it takes the place of all indexes above it
        listed.options[:] = [option for option in listed.options if "index-url " not in option]
    for key in _FOR_UV:
        if value := getattr(given, key):
            listed.options.append(pip.dumps_global_options({key: value}))
    if not (text or given.editables):
        return
    wanted = parse_requirement(text or line, folder)
    if wanted.marker and not project_locks.holds(wanted.marker, python):
        return
    if (path := wheel_path(wanted)) and not path.is_file():
        raise InputError(f"the wheel {printable(str(path))} does not exist; build it first")
    wanted.marker = None
    listed.requirements.append(wanted)
    in_address = re.findall(r"[#&](sha\d+|md5|blake2b)=(\w+)", text)
    if hashes := [*given.hashes, *map(":".join, in_address)]:
        listed.hashes[wanted.name] = hashes


def _from(folder: Path, place: str) -> str:
    return place if re.search(r"://|\$\{", place) else shlex.quote(str(folder / place))


def _add_file(listed: PackageList, file: Path, python: str, within: tuple[Path, ...]) -> None:
    if not os.path.isfile(file):
        raise InputError(f"the requirements file {printable(str(file))} does not exist")
    if any(map(file.samefile, within)):
        raise InputError(f"{file} includes itself; remove that line")
    before = len(listed.requirements)
    for place, line in _lines(file, python):
        with naming(place):
            _add(listed, line, python, (*within, file))
    if not within and len(listed.requirements) == before:
        raise InputError(f"{file} names no package for Linux and the image's Python {python}")


def _lines(file: Path, python: str) -> list[tuple[str, str]]:
    """Each line that says something, after the words that tell where it is."""
    data = file.read_bytes()
    text = data.decode(encoding_of(data), "replace").removeprefix("\ufeff")
    if file.suffix == ".toml" or re.search(r"^\[\[packages?\]\]", text, re.MULTILINE):
        with naming(file):
            return [(str(file), line) for line in project_locks.lines_of(text, python)]
    lines = (each for each in pip.preprocess(text.expandtabs(1)) if isinstance(each, pip.TextLine))
    return [(f"{file} line {number}", line) for number, line in lines]
