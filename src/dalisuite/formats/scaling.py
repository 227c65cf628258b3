"""Scale an image down and store it. Packing, a job and `predict` must do so alike."""

import io

import numpy as np
from PIL import Image


def scaled_down(image: Image.Image, shorter_side: int) -> Image.Image:
    scale = shorter_side / min(image.size)
    if scale >= 1:
        return image
    size = round(image.width * scale), round(image.height * scale)
    return image.resize(size, Image.Resampling.BICUBIC)


def encoded(image: Image.Image, encoding: str) -> bytes | np.ndarray:
    if encoding == "raw":
        return np.asarray(image).reshape(image.height, image.width, -1)
    image.info = {}  # Pillow would carry profiles and comments over
    stream = io.BytesIO()
    if encoding == "png":
        image.save(stream, "PNG", compress_level=3)
    else:
        image.save(stream, "JPEG", quality=95, subsampling="4:4:4")
    return stream.getvalue()
