"""The command `init`."""

import os
import shlex
from pathlib import Path

from dalisuite.cli.parser import argument, command, flag
from dalisuite.common.files import write_text
from dalisuite.errors import InputError
from dalisuite.paths import PROJECT


@command(
    "init",
    argument("path", nargs="?", type=Path, default=Path("dalisuite.yaml")),
    flag("--ci", "also write a nightly GitHub workflow and a .gitignore"),
)
def init(path: Path, ci: bool) -> None:
    """Write a commented config to start from."""
    root, path = (path, path / "dalisuite.yaml") if path.is_dir() else (Path(), path)
    has_config = ci and path.is_file()
    if os.path.lexists(path) and not has_config:
        raise InputError(f"{path} exists already; name another file, or remove it")
    notes = _write_ci(root, path) if ci else []
    if not has_config:
        write_text(path, (PROJECT / "config" / "starter.yaml").read_text(encoding="utf-8"))
        print(f"Wrote {path}. Edit it, then: dalisuite run --configfile {shlex.quote(str(path))}")
    for note in notes:
        print(note)


def _write_ci(root: Path, config: Path) -> list[str]:
    from dalisuite.history import ci

    inside, workflow = Path(os.path.relpath(config, root)), root / ci.WORKFLOW
    if ".." in inside.parts:
        raise InputError(f"{config} is outside this folder; run `init --ci` in its repository")
    if os.path.lexists(workflow):
        raise InputError(f"{workflow} exists already; remove it to get a new one")
    source, ignore = ci.installed_from(), root / ".gitignore"
    write_text(workflow, ci.workflow(inside, source))
    notes = [f"Wrote {workflow}, which runs {inside} every night."]
    if not os.path.lexists(ignore):
        write_text(ignore, "".join(f"{line}\n" for line in ci.IGNORED))
        notes.append(f"Wrote {ignore}.")
    else:
        present = ignore.read_text(errors="replace").split() if ignore.is_file() else []
        if lacking := [line for line in ci.IGNORED if line not in present]:
            notes.append(f"{ignore} is yours, and stays as it is. Add to it: {' '.join(lacking)}")
    if source is None:
        notes.append(
            "Say where pip gets dalisuite: set DALISUITE_SOURCE in the workflow, or as a variable "
            "of the repository, to git+URL@COMMIT or to a wheel's path."
        )
    return notes
