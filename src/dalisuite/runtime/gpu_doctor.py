"""`doctor --gpu`: run the small jobs of `training.gpu_trials` in each image, and judge them."""

import contextlib
import io
import json
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from dalisuite import __version__
from dalisuite.common.text import printable
from dalisuite.errors import InputError
from dalisuite.runtime import machine
from dalisuite.runtime.doctor import Finding
from dalisuite.runtime.generations import misfit
from dalisuite.runtime.images import Image
from dalisuite.runtime.inside import command_in

REMEDIES = {
    "devices": "check that the driver is new enough for this GPU, that /dev/nvidia-uvm exists, "
    "and that no other program holds the GPU's memory",
    "pixels": "train with `device: cpu` or pack with `encoding: raw`, and report this table",
    "step": "try another GPU or a newer driver, and report this table",
    "sum": "run again with NCCL_DEBUG=INFO; if NCCL_P2P_DISABLE=1 mends it, ask an administrator "
    "about the IOMMU and ACS",
    "crops": "pack with `encoding: raw` and a `shorter_side`, and report this table",
    "loader": "free the GPU's memory, and report this table",
    "resnet50": "train with `precision: float32`, and report this table",
}
_PATIENCE_S = 300


def examine_gpus(images: Iterable[Image]) -> Iterator[Finding]:
    if not (count := len(machine.visible_gpus())):
        remedy = "on a cluster, start this with `srun --gpus=2`"
        yield Finding("GPU jobs", "fail", f"nvidia-smi shows no GPU to run them on; {remedy}")
        return
    models = ", ".join(f"{n} x {name}" for name, n in Counter(machine.query_gpus("name")).items())
    capabilities = machine.capabilities()
    yield Finding("GPU models", "ok", f"{models}; compute capability {', '.join(capabilities)}")
    yield Finding("dalisuite", "ok", __version__)
    for image in images:
        if why := misfit(image, capabilities):
            yield Finding(f"{image.name} image", "fail", why)
        else:
            yield from try_image(image, "gpu", count, has_resnet=image.name == "flax")


def try_image(
    image: Image, backend: str, count: int, has_resnet: bool = False
) -> Iterator[Finding]:
    with tempfile.TemporaryDirectory() as scratch:
        program = ["python3", "-m", "dalisuite.training.gpu_trials", backend, str(count), scratch]
        try:
            command = command_in(image, program, [Path(scratch)])
        except InputError as error:
            yield Finding(f"{image.name} image", "fail", str(error))
            return
        _pack_images(Path(scratch))
        trials = [trial for trial in REMEDIES if has_resnet or trial != "resnet50"]
        for trial, passed, text in outcomes(command, trials):
            text = printable(" ".join(text.split())[:300])
            text = text if passed else f"{text}; {REMEDIES[trial]}"
            yield Finding(f"{image.name} {trial}", "ok" if passed else "fail", text)
            if trial == "devices" and not passed:
                return  # the others would fail for the same reason


def outcomes(
    command: list[str], trials: Iterable[str], patience_s: int = _PATIENCE_S
) -> Iterator[tuple[str, bool, str]]:
    """A trial may end or hang its process. The later ones then get another."""
    waiting = list(trials)
    while waiting:
        limit = ["timeout", "--signal=KILL", str(patience_s)]  # it kills the whole process group
        done = subprocess.run(
            [*limit, *command, *waiting], capture_output=True, text=True, errors="replace"
        )
        for line in done.stdout.splitlines():  # NCCL logs here too
            if line.startswith('{"trial"'):
                outcome = json.loads(line)
                yield waiting.pop(0), outcome["passed"], outcome["text"]
        if waiting:
            yield waiting.pop(0), False, _ending(done, patience_s)


def _ending(done: subprocess.CompletedProcess[str], patience_s: int) -> str:
    if done.returncode == -9:
        return f"it hung for {patience_s} s, or ran out of memory"
    last_line = next(reversed(done.stderr.strip().splitlines()), "")
    return f"the process ended with code {done.returncode}: {last_line}"


def _pack_images(folder: Path) -> None:
    """Blocks of colour, at whose edges JPEG decoders differ most."""
    import numpy as np
    from PIL import Image as Picture

    from dalisuite.datasets.packing import pack
    from dalisuite.datasets.spec import DatasetSpec

    def save(source: str, index: int, image: Picture.Image, subsampling: str) -> None:
        file = folder / source / str(index % 2) / f"{index}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        image.save(file, quality=90, subsampling=subsampling)

    blocks = np.random.default_rng(0).integers(0, 256, (8, 9, 9, 3), np.uint8)
    for index, pixels in enumerate(blocks.repeat(7, axis=1).repeat(7, axis=2)):
        save("small", index, image := Picture.fromarray(pixels), "4:2:0")
        for turn, subsampling in enumerate(("4:2:0", "4:4:4")):
            save("large", 2 * index + turn, image.resize((500, 375)), subsampling)
    packs = {name: ("small", name) for name in ("raw", "png", "jpeg")}
    for name, (source, encoding) in (packs | {"photos": ("large", "jpeg")}).items():
        spec = DatasetSpec.parse({"train": str(folder / source), "encoding": encoding})
        with contextlib.redirect_stderr(io.StringIO()):
            pack(spec, folder / name, split=False, threads=1)
