"""Generated photos, so that the benchmark needs no download."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops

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
        write_photos(Path(source), _PHOTOS)
        pack = [sys.executable, "-m", "dalisuite", "pack", source]
        subprocess.run([*pack, str(out / "photos")], check=True)
        resized = ["--size", "256x256", "--encoding", "raw"]
        subprocess.run([*pack, str(out / "photos-resized"), *resized], check=True)


def write_photos(folder: Path, count: int, size: tuple[int, int] | None = None) -> None:
    """With a `size`, they are enlarged and get a sensor's grain: 2.5 MB at 12 megapixels."""
    shape = (*(size or (0, 0))[::-1], 3)
    grain = Image.fromarray(np.random.default_rng(0).integers(0, 10, shape, np.uint8))

    def write(index: int) -> None:
        path, photo = folder / str(index % _CLASSES) / f"{index}.jpg", _photo(index)
        path.parent.mkdir(parents=True, exist_ok=True)
        (ImageChops.add(photo.resize(size), grain) if size else photo).save(path, quality=92)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(write, range(count)))
