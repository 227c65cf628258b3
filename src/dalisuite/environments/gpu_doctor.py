"""`doctor --gpu`: run the small jobs of `training.gpu_checks` in each image, and judge them."""

import contextlib
import io
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from dalisuite import __version__
from dalisuite.common.files import replacing
from dalisuite.common.text import printable
from dalisuite.environments import machine
from dalisuite.environments.doctor import Diagnosis, diagnose
from dalisuite.environments.images import Image, misfit
from dalisuite.environments.inside import command_in
from dalisuite.errors import InputError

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
_CHECKS = "dalisuite.in_image.training.gpu_checks"


def examine_gpus(images: Iterable[Image]) -> Iterator[Diagnosis]:
    if not (count := len(machine.visible_gpus())):
        remedy = "on a cluster, start this with `srun --gpus=2`"
        yield Diagnosis("GPU jobs", "fail", f"nvidia-smi shows no GPU to run them on; {remedy}")
        return
    models = ", ".join(f"{n} x {name}" for name, n in Counter(machine.query_gpus("name")).items())
    capabilities = machine.capabilities()
    yield Diagnosis("GPU models", "ok", f"{models}; compute capability {', '.join(capabilities)}")
    yield Diagnosis("dalisuite", "ok", __version__)
    for image in images:
        checks = [check for check in REMEDIES if check != "resnet50" or image.name == "flax"]
        try:
            if why := misfit(image, capabilities):
                raise InputError(why)
            yield from examine_image(image, "gpu", count, checks)
        except InputError as error:
            yield Diagnosis(f"{image.name} image", "fail", str(error))


def examine_image(image: Image, backend: str, count: int, checks: list[str]) -> Iterator[Diagnosis]:
    with tempfile.TemporaryDirectory() as scratch:
        program = ["python3", "-m", _CHECKS, backend, str(count), scratch]
        command = command_in(image, program, [Path(scratch)])
        _pack_images(Path(scratch))
        for check in checks:
            found = diagnose(f"{image.name} {check}", partial(run_check, command, check))
            yield found
            if check == "devices" and found.status == "fail":
                return  # the others would fail for the same reason


def run_check(command: list[str], check: str, limit_s: int = 300) -> str:
    """Each has a process and a time limit of its own, since it may crash or hang."""
    limit = ["timeout", "--signal=KILL", str(limit_s)]  # it kills the whole process group
    done = machine.capture([*limit, *command, check])
    if said := re.search("^(passed|failed): (.{,300})", done.stdout, re.M):  # NCCL logs here too
        text = said[2]
        if said[1] == "passed":
            return text
    elif done.returncode == -9:
        text = f"it hung for {limit_s} s, or ran out of memory"
    else:
        last_line = done.stderr.strip().rpartition("\n")[2]
        text = f"the process ended with code {done.returncode}: {last_line:.300}"
    raise InputError(f"{printable(text)}; {REMEDIES[check]}")


def _pack_images(folder: Path) -> None:
    """Blocks of colour, at whose edges JPEG decoders differ most."""
    import numpy as np
    from PIL import Image as Picture

    from dalisuite.datasets.packing import pack
    from dalisuite.datasets.spec import DatasetSpec

    def save(image: Picture.Image, name: str, subsampling: str) -> None:
        with replacing(folder / name) as file:
            image.save(file, quality=90, subsampling=subsampling)

    blocks = np.random.default_rng(0).integers(0, 256, (8, 9, 9, 3), np.uint8)
    for index, pixels in enumerate(blocks):
        image = Picture.fromarray(pixels).resize((63, 63), Picture.Resampling.NEAREST)
        save(image, f"small/{index % 2}/{index}.jpg", "4:2:0")
        for colours in ("4:2:0", "4:4:4"):
            save(image.resize((500, 375)), f"large/{index % 2}/{index}-{colours}.jpg", colours)
    for name in ("raw", "png", "jpeg", "photos"):
        source, encoding = ("large", "jpeg") if name == "photos" else ("small", name)
        spec = DatasetSpec.parse({"train": f"{folder}/{source}", "encoding": encoding})
        with contextlib.redirect_stderr(io.StringIO()):
            pack(spec, folder / name, split=False, threads=1)
