"""Let the loaders take turns. Each is a process in its image that waits until it is asked."""

import json
import shutil
import signal
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from matplotlib.figure import Figure

from dalisuite.common.files import replacing, write_text
from dalisuite.environments import apptainer, machine
from dalisuite.errors import InputError
from dalisuite.formats import tsv
from dalisuite.formats.records import read_manifest
from dalisuite.paths import PROJECT

_COLUMNS = "workload loader images_per_s min max repeats ratio_to_best_peer".split()
_PEERS = ("tf.data", "pytorch", "grain")


def measure_loaders(settings: dict[str, Any], photos: Path, table: Path, plot: Path) -> None:
    data = Path("results/data")
    workloads = {
        "mnist": data / "mnist/train",
        "photos": photos / "photos",
        "photos-resized": photos / "photos-resized",
    }
    for name in settings["datasets"]:
        workloads[f"dataset:{name}" if name in workloads else name] = data / name / "train"
    rows = [row for name, folder in workloads.items() for row in _workload(name, folder, settings)]
    write_text(table, tsv.render(_COLUMNS, rows))
    with replacing(plot) as scratch:
        _bars(tsv.read(table, _COLUMNS)).savefig(scratch, dpi=110)


def _bars(rows: list[dict[str, str]]) -> Figure:
    workloads = list(dict.fromkeys(row["workload"] for row in rows))
    figure = Figure(figsize=(8, 0.5 * len(workloads) + 0.3 * len(rows) + 0.4), layout="constrained")
    for axes, name in zip(figure.subplots(len(workloads)), workloads, strict=True):
        own = [row for row in reversed(rows) if row["workload"] == name]
        figures = [[row["images_per_s"], row["min"], row["max"]] for row in own]
        median, low, high = np.array(figures, float).T
        names = [row["loader"] for row in own]
        colours = ["#0072b2" if loader == "dalisuite" else "#a9b4bd" for loader in names]
        axes.barh(names, median, xerr=[median - low, high - median], color=colours)
        axes.set_title(f"{name}: images/s", loc="left", fontsize=10, parse_math=False)
    return figure


def _workload(name: str, folder: Path, settings: dict[str, Any]) -> Iterator[list[object]]:
    manifest = read_manifest(folder)
    is_photo = name == "photos-resized" or manifest.holds_photos
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="resources")))
        shutil.copytree(PROJECT / "benchmarks" / "loaders", scratch / "code")
        workers, evidence = {}, {}
        for loader in ("dalisuite", "dalisuite-caffe2", "dali-tutorial", *_PEERS, "no-cost"):
            # The tutorial reads MNIST as image files.
            is_png = (name, loader) == ("mnist", "dali-tutorial")
            task = {
                "folder": "results/data/mnist-png/train" if is_png else str(folder),
                "scratch": str(scratch / loader),
                "crop": 224 if is_photo else None,
                "batch_size": min(64 if is_photo else 200, manifest.samples),
                "threads": machine.cores(),
            }
            image = settings["images"]["peers" if loader in _PEERS else "flax"]
            command = [*apptainer.exec_command(image), *settings["python"]]
            command += [str(scratch / "code" / "worker.py"), loader, json.dumps(task)]
            workers[loader] = stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            )
            evidence[loader] = _answer(loader, workers[loader])
            require_equivalent(loader, evidence[loader], evidence["dalisuite"])
            # Left running, it would fetch ahead in the others' turns, and bring that into its own.
            stack.callback(_signal, workers[loader], signal.SIGCONT)
            _signal(workers[loader], signal.SIGSTOP)

        speeds: dict[str, list[float]] = {loader: [] for loader in workers}
        for repeat in range(settings["repeats"]):
            print(f"{name}: round {repeat + 1} of {settings['repeats']}", flush=True)
            order = list(workers)
            for loader in order[repeat % len(order) :] + order[: repeat % len(order)]:
                _signal(workers[loader], signal.SIGCONT)
                print(settings["seconds"], file=workers[loader].stdin, flush=True)
                speeds[loader].append(_answer(loader, workers[loader]))
                _signal(workers[loader], signal.SIGSTOP)
    best_peer = max(statistics.median(speeds[peer]) for peer in _PEERS)
    for loader, values in speeds.items():
        median = statistics.median(values)
        spread = [round(min(values)), round(max(values)), len(values)]
        yield [name, loader, round(median), *spread, round(median / best_peer, 2)]


def _signal(worker: subprocess.Popen[str], number: int) -> None:
    """Signal a loader's Python processes. Apptainer's own would pass a stop on to the terminal."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(worker.pid)
        for process in [root, *root.children(recursive=True)]:
            if Path(process.exe()).name.startswith("python"):
                process.send_signal(number)


def _answer(loader: str, worker: subprocess.Popen[str]) -> Any:
    assert worker.stdout
    if not (line := worker.stdout.readline()):
        raise InputError(f"the {loader} loader failed; its messages are above")
    return json.loads(line)


def require_equivalent(loader: str, theirs: dict[str, Any], ours: dict[str, Any]) -> None:
    """Shuffles and crops differ, so compare statistics that a loader's shortcuts would change."""
    if theirs["shape"] != ours["shape"]:
        raise InputError(f"{loader} delivers {theirs['shape']}, not {ours['shape']}")
    for key, meaning in (("brightness", "pixel values"), ("roughness", "sharpness")):
        for label in set(theirs["labels"]) & set(ours["labels"]):
            a, b = (np.array(s[key])[np.array(s["labels"]) == label] for s in (theirs, ours))
            noise = 5 * np.std(ours[key]) * np.sqrt(1 / len(a) + 1 / len(b))
            if abs(a.mean() - b.mean()) > noise + 0.02:
                raise InputError(f"{loader} delivers other {meaning} for class {label}")
