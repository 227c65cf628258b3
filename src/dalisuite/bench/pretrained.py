"""Time the README's job on photos from a phone, and fine-tuning, each beside timm."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from dalisuite.bench.photos import write_photos
from dalisuite.common.files import write_json, write_text
from dalisuite.formats import tsv
from dalisuite.formats.tables import read_table
from dalisuite.paths import PROJECT

_WORK = Path("resources/bench/pretrained")
_RESNET = "timm/resnet18.a1_in1k"
_CONFIG = {
    "datasets": {"large": {"train": "large"}, "small": {"train": "small"}},
    "experiments": {
        "head": {"dataset": "large", "pretrained": _RESNET},
        "all": {"dataset": "small", "pretrained": _RESNET, "finetune": "all", "epochs": 2},
    },
}


def measure_pretrained(table: Path) -> None:
    shutil.rmtree(_WORK, ignore_errors=True)
    write_photos(_WORK / "large", 400, (4000, 3000))
    write_photos(_WORK / "small", 160)
    for name in ("head", "all"):
        write_json(_WORK / f"{name}.json", {**_CONFIG, "select": [name]})
    _timed("run", "--configfile", "head.json", "--until", "weights")
    _timed("python", "peers", "-c", "import timm")
    rows = [(name, *(round(v, 2) for v in (a, b, ratio))) for name, a, b, ratio in _rows()]
    write_text(table, tsv.render(["measure", "dalisuite", "timm", "ratio"], rows))
    shutil.rmtree(_WORK)


def _timed(*arguments: object) -> tuple[float, str]:
    command, start = [sys.executable, "-m", "dalisuite", *map(str, arguments)], time.perf_counter()
    printed = subprocess.run(command, cwd=_WORK, stdout=subprocess.PIPE, text=True, check=True)
    return time.perf_counter() - start, printed.stdout


def _rows() -> Iterator[tuple[str, float, float, float]]:
    """A ratio above 1 means that dalisuite is quicker."""
    (weights,) = (_WORK / "resources/weights").absolute().glob("*/")

    def timm(mode: str, *more: str) -> tuple[float, str]:
        return _timed("python", "peers", PROJECT / "benchmarks/with_timm.py", mode, weights, *more)

    def of_the_run(column: str) -> float:
        return float(read_table(_WORK / "results", "performance")[0][column])

    ours, theirs = _timed("run", "--configfile", "head.json")[0], timm("head", "large")[0]
    memory = f"our job's peak is {of_the_run('peak_rss_mb'):,.0f} MB"
    yield f"a head on 400 photos of 12 megapixels, s ({memory})", ours, theirs, theirs / ours
    ours = _timed("predict", "results/runs/head/seed-0", "large")[0]
    theirs = timm("predict", "large")[0]
    yield "predict on those, s", ours, theirs, theirs / ours
    _timed("run", "--configfile", "all.json")
    ours = of_the_run("images_per_s")
    theirs = json.loads(timm("all", "small", "--epochs=2")[1].splitlines()[-1])["images_per_s"]
    yield "all of ResNet-18 at 224 pixels, images/s", ours, theirs, ours / theirs
