"""Turn the input lists in `envs/` into locks that hold hashes and no download address."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

from dalisuite.common.files import write_text
from dalisuite.errors import InputError
from dalisuite.runtime.installers import installer_environment, run_uv, tool

# Solve for an old machine without a GPU, so that the lock installs anywhere.
_OLD_MACHINE = {
    "CONDA_OVERRIDE_GLIBC": "2.28",
    "CONDA_OVERRIDE_CUDA": "",
    "CONDA_OVERRIDE_ARCHSPEC": "x86_64",
}


def relock(envs: Path, name: str, upgrade: bool = False) -> list[Path]:
    """Renew the locks of one environment. Without `upgrade`, pins that still fit stay."""
    conda_input = envs / f"{name}.conda.in"
    if "-" in name or not conda_input.is_file():
        known = sorted({re.split(r"[.-]", path.name)[0] for path in envs.glob("*.conda.in")})
        raise InputError(f"{envs} has no environment {name!r}; it has {', '.join(known)}")
    conda_lock = conda_input.with_suffix(".lock")
    python = _lock_conda(conda_input, [], upgrade)
    written, overrides = [conda_lock], envs / f"{name}.overrides"
    for source in sorted([*envs.glob(f"{name}.in"), *envs.glob(f"{name}-*.in")]):
        written.append(source.with_suffix(".lock"))
        if source.name.endswith(".conda.in"):  # what one flavour needs beyond the others
            _lock_conda(source, conda_lock.read_text().split(), upgrade)
            continue
        done = run_uv(
            ["pip", "compile", str(source), "--output-file", str(written[-1])]
            + ["--generate-hashes", "--no-header", "--no-annotate", "--python-version", python]
            + ["--python-platform", "x86_64-manylinux_2_34"]
            + (["--override", str(overrides)] if overrides.exists() else [])
            + (["--upgrade"] if upgrade else [])
        )
        _require_fit(done)
    return written


def _lock_conda(source: Path, base: list[str], upgrade: bool) -> str:
    """Write the lock of `source` on top of the pins in `base`. Returns its version of Python."""
    lock, wanted = source.with_suffix(".lock"), base + source.read_text().split()
    kept = lock.read_text().split() if lock.exists() and not upgrade else []
    try:
        packages = _solve(wanted + kept)
    except InputError:
        packages = _solve(wanted)
    pins = [f"{p['name']}={p['version']}={p['build']}[sha256={p['sha256']}]\n" for p in packages]
    write_text(lock, "".join(sorted(pins)))
    return next(p["version"] for p in packages if p["name"] == "python")


def _solve(specs: list[str]) -> list[dict[str, str]]:
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run(
            [tool("micromamba"), "create", "--dry-run", "--json", "--prefix", f"{scratch}/env"]
            + ["--override-channels", "--channel", "conda-forge", *specs],
            env=installer_environment() | _OLD_MACHINE,
            capture_output=True,
            text=True,
        )
    _require_fit(done)
    return json.loads(done.stdout)["actions"]["LINK"]


def _require_fit(done: subprocess.CompletedProcess[str]) -> None:
    if done.returncode:
        cause = (done.stderr or done.stdout)[-2000:]
        raise InputError(f"{Path(done.args[0]).name} found no set of versions that fit:\n{cause}")
