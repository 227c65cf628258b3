"""One requirement as users write it, and what locks say of packages."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from dalisuite.errors import InputError

DALI = "nvidia-dali-cuda120"
PLATFORM = "--python-platform=x86_64-manylinux_2_34"
# `dali` on an index is another project, which would install, change nothing and pass.
_ALIASES = dict.fromkeys(["dali", "nvidia-dali"], DALI)
_ENTRY = re.compile(r"^([\w.-]+)(?:==?([^=\s;]+)| @ (\S+)).*", re.MULTILINE)  # uv's, or conda's
_BARE_WHEEL = re.compile(r"(?![\w.-]+(?:\[.*\])?\s*@)(.+\.whl)(\[.*\])?(\s+;.*)?")
_EGG = re.compile(r"(?:-e\s+)?(git\+\S+?)#egg=([\w.-]+)(?:&(\S+))?")  # as `pip freeze` writes it
_FORMS = "write it as jax, jax==0.11.2, 'jax<0.12', PATH.whl or 'NAME @ git+URL@REV'"


@contextlib.contextmanager
def naming(place: object) -> Iterator[None]:
    """An error in the block starts with the key, file or line that it is about."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None


def parse_requirement(text: str, folder: Path = Path()) -> Requirement:
    """A wheel's path counts from `folder`. In the result it is the `url`, from the current one."""
    text = text.strip()
    require_no_secret(text)
    if wheel := _BARE_WHEEL.fullmatch(text):
        place, extras, marker = wheel.groups("")
        name = _wheel_name(place)
        text = f"{name}{extras} @ {place if '://' in place else quote(place)}{marker}"
    elif egg := _EGG.fullmatch(text):
        text = f"{egg[2]} @ {egg[1]}" + (f"#{egg[3]}" if egg[3] else "")
    try:
        wanted = Requirement(text)
    except InvalidRequirement:
        raise InputError(f"{text[:200]!r} is not a requirement; {_FORMS}") from None
    name = canonicalize_name(wanted.name)
    wanted.name = _ALIASES.get(name, name)
    if wanted.url and not is_git(wanted):
        if (held := _wheel_name(wanted.url.partition("#")[0])) != wanted.name:
            raise InputError(f"{text!r}: that wheel holds {held}; give its path alone")
        if path := wheel_path(wanted):
            wanted.url = quote(os.path.normpath(folder / path.expanduser()))
    return wanted


def require_no_secret(text: str) -> None:
    """Requirements are stored in locks and shown in tables. uv fills in `${NAME}` by itself."""
    if re.search(r"https?://(?![^/@\s]*\$\{\w+\}[^/@\s]*@)[^/@\s]+@", text):
        raise InputError(
            "an address holds a login, which would be stored with the results; "
            "put the login in ~/.netrc or in git's credential helper"
        )


def _wheel_name(place: str) -> str:
    try:
        return parse_wheel_filename(unquote(place.rpartition("/")[2]))[0]
    except ValueError:
        raise InputError(
            f"{place} is neither a git commit nor a wheel, whose name is like "
            "NAME-1.0-py3-none-any.whl; `uv build --wheel` makes one from a folder"
        ) from None


def is_git(wanted: Requirement) -> bool:
    return (wanted.url or "").startswith("git+")


def wheel_path(wanted: Requirement) -> Path | None:
    """If it is a wheel on this machine."""
    if not wanted.url or (address := urlsplit(wanted.url)).scheme not in ("", "file"):
        return None
    return Path(unquote(address.path))


def with_extras(wanted: Requirement) -> str:
    return wanted.name + (f"[{','.join(sorted(wanted.extras))}]" if wanted.extras else "")


def for_uv(wanted: Requirement) -> str:
    path = wheel_path(wanted)
    return f"{with_extras(wanted)} @ {path.absolute().as_uri()}" if path else str(wanted)


def family(name: str) -> str:
    """DALI's builds have several names and the same files, so a stack can hold only one."""
    return DALI if re.fullmatch(r"nvidia-dali(-nightly|-weekly)?-cuda\d+", name) else name


def text_of(file: Path) -> str:
    """Of a lock or a list of packages. A missing one names none."""
    return file.read_text(encoding="utf-8-sig", errors="replace") if file.exists() else ""


def lock_entries(lock: Path) -> dict[str, str]:
    """Each package's line, with its hashes."""
    text = text_of(lock).replace("\\\n", " ")
    return {canonicalize_name(m[1]): " ".join(m[0].split()) for m in _ENTRY.finditer(text)}


def hashes_in(line: str) -> list[str]:
    return re.findall(r"--hash[= ]sha256:(\w+)", line)


def locked_versions(lock: Path) -> dict[str, str]:
    """A wheel or a commit is told by its content, in the words of `jobs.installed`."""
    return {name: version_in(line) for name, line in lock_entries(lock).items()}


def version_in(line: str) -> str:
    _, version, address = _ENTRY.findall(line)[0]
    place = address.partition("#")[0]
    if place.startswith("git+"):
        return f"commit {place.rpartition('@')[2][:12]}"
    of_wheel = unquote(place).rpartition("/")[2].partition("-")[2].partition("-")[0]
    return version or f"{of_wheel} (sha256 {''.join(hashes_in(line))[:12]})"


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """`OLD -> NEW` for each package that differs."""
    names = sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
    return {name: f"{old.get(name, 'none')} -> {new.get(name, 'none')}" for name in names}
