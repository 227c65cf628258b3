"""The `dalisuite` command."""

import atexit
import gc
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from dalisuite import __version__
from dalisuite.cli.bench import bench
from dalisuite.cli.data import inspect, pack
from dalisuite.cli.docs import docs
from dalisuite.cli.init import init
from dalisuite.cli.inside import Rest, kernel, python_in_image, shell
from dalisuite.cli.judging import check, compare
from dalisuite.cli.logs import logs
from dalisuite.cli.models import evaluate, export, predict
from dalisuite.cli.nightly import nightly
from dalisuite.cli.trials import bisect, try_stacks
from dalisuite.errors import InputError, reported
from dalisuite.paths import PROJECT, cache_dir

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback(invoke_without_command=True)
def _options(version: Annotated[bool, typer.Option("--version")] = False) -> None:
    """Train Flax and Paxml models from DALI iterators, and check that they learned."""
    if version:
        print(__version__)
        raise typer.Exit


@app.command()
def run(arguments: Rest = None) -> None:
    """Run the workflow and print the table. ARGS go to Snakemake; --all-output shows its log."""
    from dalisuite.workflow import launch

    raise SystemExit(launch.run(launch.parse(arguments or [])))


@app.command()
def test(arguments: Rest = None) -> None:
    """Update the default run, then run pytest. ARGS go to it; --quick, --full or --slow too."""
    import subprocess

    from dalisuite.plan.origin import read_origin

    if not (PROJECT / "tests").is_dir():
        raise InputError("the tests come with a checkout; `dalisuite check` applies the gates here")
    words, last, code = arguments or [], read_origin(PROJECT), 0
    # The results of a user's own config stay as they are.
    folder = PROJECT if last is None or last.is_default else PROJECT / "resources" / "default-run"
    os.environ["DALISUITE_DEFAULT_RUN"] = str(folder)
    if "--quick" not in words:
        folder.mkdir(exist_ok=True)
        # Red results do not stop pytest, which names each failing row.
        code = subprocess.run([sys.executable, "-m", "dalisuite", "run"], cwd=folder).returncode
    if not any(Path(word.split("::")[0]).exists() for word in words if word):
        os.chdir(PROJECT)
    # The tests of a file share their runs, so a file stays on one worker.
    pytest = [sys.executable, "-m", "pytest", "--numprocesses=2", "--dist=loadfile"]
    raise SystemExit(subprocess.run([*pytest, *words]).returncode or code)


@app.command("exec")
def execute(arguments: Rest = None) -> None:
    """Run a command in the host environment."""
    from dalisuite.runtime.installers import tool

    if not arguments:
        raise InputError("exec needs a command, such as `exec snakemake --use-singularity -j4`")
    folders = [str(Path(sys.executable).parent), str(Path(tool("apptainer")).parent)]
    os.environ["PATH"] = os.pathsep.join([*folders, os.environ.get("PATH", os.defpath)])
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvp(arguments[0], arguments)
    except FileNotFoundError:
        raise InputError(f"there is no command {arguments[0]!r}") from None


app.command("python")(python_in_image)
for _command in (
    shell,
    kernel,
    pack,
    inspect,
    predict,
    evaluate,
    export,
    logs,
    check,
    compare,
    bisect,
    bench,
    nightly,
    init,
    docs,
):
    app.command()(_command)
app.command("try")(try_stacks)


@app.command()
def reference(arguments: Rest = None) -> None:
    """Keep the tables of five seeds in results/reference. ARGS go to Snakemake."""
    from dalisuite.results.reference import keep_as_reference
    from dalisuite.workflow import launch

    # -j2 trains one run at a time, so that its speed can be compared.
    request = launch.parse(["-j2", *(arguments or [])], ["seeds=[0,1,2,3,4]"])
    if (code := launch.run(request)) or request.only_looks:
        raise SystemExit(code)
    print(*keep_as_reference(request.folder / "results"), sep="\n")


@app.command()
def doctor(
    configfile: Annotated[Path | None, typer.Option(help="Check its data sources too.")] = None,
    gpu: Annotated[bool, typer.Option("--gpu", help="Run small jobs on the GPUs too.")] = False,
) -> None:
    """Say what this machine has and lacks, with remedies. Exit 1 if it cannot run."""
    from dalisuite.plan.config import resolve
    from dalisuite.plan.config_files import read_config
    from dalisuite.plan.planner import Planner
    from dalisuite.runtime.doctor import examine
    from dalisuite.runtime.gpu_doctor import examine_gpus

    config = resolve(read_config(configfile) if configfile else {})
    findings = list(examine(config))
    if gpu:
        findings += examine_gpus(Planner({**config, "device": "gpu"}, 0).images.values())
    for finding in findings:
        print(f"{finding.status:<5} {finding.subject:<20} {finding.text}")
    raise typer.Exit(int(any(finding.status == "fail" for finding in findings)))


@app.command()
def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Empty it.")] = False,
    trials: Annotated[
        bool, typer.Option("--clear-trials", help="Remove only what try and bisect built.")
    ] = False,
) -> None:
    """Show the cache of images, data and packages. Working folders share it."""
    from dalisuite.runtime import cache as shared

    if clear or trials:
        shared.clear(only_trials=not clear)
    print(cache_dir())
    for entry in shared.entries():
        print(f"{shared.size_bytes(entry) / 1e6:>10,.0f} MB  {entry.relative_to(cache_dir())}")


@app.command()
def lock(
    name: Annotated[str, typer.Argument(help="host, flax, paxml or peers")],
    upgrade: Annotated[bool, typer.Option("--upgrade", help="Move unpinned packages.")] = False,
) -> None:
    """Renew an environment's locks from its lists in envs/."""
    from dalisuite.runtime.locks import relock

    print(*relock(PROJECT / "envs", name, upgrade), sep="\n")


_HAND_ON = {
    "run": run,
    "test": test,
    "exec": execute,
    "python": python_in_image,
    "shell": shell,
    "reference": reference,
    "bench": bench,
    "try": try_stacks,
    "bisect": bisect,
    "nightly": nightly,
}


def main() -> None:
    # Snakemake's imports make many objects that live on, and each collection would visit them all.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    name, *rest = sys.argv[1:] or [""]
    try:
        with reported():
            # Typer would take `--` and options for itself, and these belong to another program.
            if name in _HAND_ON and (rest != ["--help"] or name in ("try", "bisect", "nightly")):
                _HAND_ON[name](rest)
            else:
                app(prog_name="dalisuite")
    except BrokenPipeError:  # as in `dalisuite logs DIR | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(141) from None
