"""Generated photos, so that the benchmark needs no download."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

_PHOTOS, _CLASSES = 1024, 8


def _photo(index: int) -> Image.Image:
    """Detail at every scale, as in nature, which gives JPEGs of ImageNet's size (about 100 kB)."""
    random = np.random.default_rng(index)
    size = [(500, 375), (375, 500), (500, 333), (500, 500)][index // _CLASSES % 4]
    pixels = np.full((size[1], size[0], 3), 70.0 + 15 * (index % _CLASSES), np.float32)
    for cells, channels in ((6, 3), (24, 3), (96, 1), (384, 1)):
        coarse = Image.fromarray(
            random.integers(0, 256, (cells, cells, channels), np.uint8).squeeze()
        )
        pixels += (
            np.atleast_3d(np.asarray(coarse.resize(size, Image.Resampling.BICUBIC))) - 127.5
        ) / 4
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def pack_photos(out: Path) -> None:
    with tempfile.TemporaryDirectory() as source:
        for index in range(_PHOTOS):
            path = Path(source, str(index % _CLASSES), f"{index}.jpg")
            path.parent.mkdir(exist_ok=True)
            _photo(index).save(path, quality=92)
        pack = [sys.executable, "-m", "dalisuite", "pack", source]
        subprocess.run([*pack, str(out / "photos")], check=True)
        resized = ["--size", "256x256", "--encoding", "raw"]
        subprocess.run([*pack, str(out / "photos-resized"), *resized], check=True)
