"""Resize training crops on the CPU with cykooz-resizer, which is several times as fast as DALI."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from cykooz_resizer import FilterType, ImageData, PixelType, ResizeAlg, ResizeOptions, Resizer


def resized(
    feed: Iterator[tuple[Any, ...]], shape: tuple[int, ...], threads: int
) -> Iterator[tuple[Any, ...]]:
    """Resize and flip the windows of `feed`, one batch ahead. Its last field is the crops."""
    # Not `fn.python_function`, which would run Python on DALI's threads: a garbage collection
    # there can free the very pipeline that is running.
    pool = ThreadPoolExecutor(threads, "resize")

    def start() -> tuple[list[Any], tuple[Any, ...]]:
        windows, *others = next(feed)
        images = np.empty((len(windows), *shape), np.uint8)
        rows = list(zip(windows, others[-1][:, 4], images, strict=True))
        return [pool.submit(_resize, rows[i::threads]) for i in range(threads)], (images, *others)

    ahead = start()
    while True:
        (parts, batch), ahead = ahead, start()
        for part in parts:
            part.result()
        yield batch


def _resize(rows: list[tuple[np.ndarray, int, np.ndarray]]) -> None:
    resizer, options = Resizer(), ResizeOptions(ResizeAlg.convolution(FilterType.bilinear))
    for window, flip, image in rows:
        height, width, channels = window.shape
        kind = PixelType.U8 if channels == 1 else PixelType.U8x3
        source = ImageData(width, height, kind, np.ascontiguousarray(window).tobytes())
        target = ImageData(image.shape[1], image.shape[0], kind)
        resizer.resize(source, target, options)
        pixels = np.frombuffer(target.get_buffer(), np.uint8).reshape(image.shape)
        if flip:  # channel by channel, this is far quicker than at once, or than `fn.flip`
            for channel in range(channels):
                image[:, :, channel] = pixels[:, ::-1, channel]
        else:
            image[:] = pixels
