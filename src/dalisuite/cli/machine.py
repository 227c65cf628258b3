"""The commands on this machine and its environments: `doctor`, `cache`, `lock` and `exec`."""

import os
import signal
import sys
from dataclasses import replace
from pathlib import Path

from dalisuite.cli.parser import argument, command, flag
from dalisuite.errors import InputError
from dalisuite.paths import PROJECT, cache_dir


@command(
    "doctor",
    argument("--configfile", type=Path, help="check its data sources too"),
    flag("--gpu", "run small jobs on the GPUs too"),
)
def doctor(configfile: Path | None, gpu: bool) -> int:
    """Say what this machine has and lacks, with remedies. Exit 1 if it cannot run."""
    from dalisuite.config.files import read_config
    from dalisuite.config.planner import Planner
    from dalisuite.config.resolving import resolve
    from dalisuite.environments.doctor import examine
    from dalisuite.environments.gpu_doctor import examine_gpus

    config = resolve(read_config(configfile) if configfile else {})
    used = [config.experiments[name].dataset for name in config.select]
    datasets = {name: config.datasets[name].given() for name in used if name}
    findings = list(examine(config.device, datasets))
    if gpu:
        findings += examine_gpus(Planner(replace(config, device="gpu"), 0).images.values())
    for finding in findings:
        print(f"{finding.status:<5} {finding.subject:<20} {finding.text}")
    return int(any(finding.status == "fail" for finding in findings))


@command(
    "cache",
    flag("--clear", "empty it"),
    flag("--clear-trials", "remove only what try and bisect built"),
)
def cache(clear: bool, clear_trials: bool) -> None:
    """Show the cache of images, data and packages. Working folders share it."""
    from dalisuite.environments import cache as shared

    if clear or clear_trials:
        shared.clear(only_trials=not clear)
    print(cache_dir())
    for entry in shared.entries():
        print(f"{shared.size_bytes(entry) / 1e6:>10,.0f} MB  {entry.relative_to(cache_dir())}")


@command(
    "lock",
    argument("name", help="host, flax, paxml or peers"),
    flag("--upgrade", "move unpinned packages"),
)
def lock(name: str, upgrade: bool) -> None:
    """Renew an environment's locks from its lists in envs/."""
    from dalisuite.environments.locks import relock

    print(*relock(PROJECT / "envs", name, upgrade), sep="\n")


@command("exec", usage="COMMAND...", rest="An example: exec snakemake --use-singularity -j4")
def execute(rest: list[str]) -> None:
    """Run a command in the host environment."""
    from dalisuite.environments.installers import tool

    if not rest:
        raise InputError("exec needs a command, such as `exec snakemake --use-singularity -j4`")
    folders = [str(Path(sys.executable).parent), str(Path(tool("apptainer")).parent)]
    os.environ["PATH"] = os.pathsep.join([*folders, os.environ.get("PATH", os.defpath)])
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvp(rest[0], rest)
    except FileNotFoundError:
        raise InputError(f"there is no command {rest[0]!r}") from None
