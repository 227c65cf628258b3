"""Turn the input lists in `envs/` into locks that hold hashes and no download address."""

import json
import tempfile
from pathlib import Path

from dalisuite.common.files import write_text
from dalisuite.environments.installers import NO_PROJECT, conda_create, run_uv, tool
from dalisuite.environments.requirements import PLATFORM, locked_versions, text_of
from dalisuite.errors import InputError

# Solve for an old machine without a GPU, so that the lock installs anywhere.
_OLD_MACHINE = {
    "CONDA_OVERRIDE_GLIBC": "2.28",
    "CONDA_OVERRIDE_CUDA": "",
    "CONDA_OVERRIDE_ARCHSPEC": "x86_64",
}


def relock(envs: Path, name: str, upgrade: bool = False) -> list[Path]:
    """Renew the locks of one environment. Without `upgrade`, pins that still fit stay."""
    known = sorted({path.stem.split(".")[0].split("-")[0] for path in envs.glob("*.conda.in")})
    if name not in known:
        raise InputError(f"{envs} has no environment {name!r}; it has {', '.join(known)}")
    conda_lock, overrides = envs / f"{name}.conda.lock", envs / f"{name}.overrides"
    _lock_conda(conda_lock, "", upgrade)
    options = ["--generate-hashes", "--no-header", "--no-annotate", PLATFORM, NO_PROJECT]
    options.append(f"--python-version={locked_versions(conda_lock)['python']}")
    if overrides.exists():
        options.append(f"--override={overrides}")
    if upgrade:
        options.append("--upgrade")
    written = [conda_lock]
    for source in sorted([*envs.glob(f"{name}.in"), *envs.glob(f"{name}-*.in")]):
        lock = source.with_suffix(".lock")
        written.append(lock)
        if source.match("*.conda.in"):  # what one flavour needs beyond the others
            _lock_conda(lock, text_of(conda_lock), upgrade)
        else:
            run_uv("pip", "compile", source, "--output-file", lock, *options)
    return written


def _lock_conda(lock: Path, base: str, upgrade: bool) -> None:
    """Write `lock` from its list, on top of the pins in `base`."""
    wanted = base + text_of(lock.with_suffix(".in"))
    try:
        packages = _solve(wanted if upgrade else text_of(lock) + wanted)
    except InputError:
        packages = _solve(wanted)
    pins = map("{name}={version}={build}[sha256={sha256}]\n".format_map, packages)
    write_text(lock, "".join(sorted(pins)))


def _solve(wanted: str) -> list[dict[str, str]]:
    with tempfile.TemporaryDirectory() as scratch:
        answer = conda_create(
            tool("micromamba"), Path(scratch, "env"), wanted, "--dry-run", "--json", **_OLD_MACHINE
        )
    return json.loads(answer)["actions"]["LINK"]
