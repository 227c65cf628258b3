"""Grain from ArrayRecord, with Pillow for image files."""

from __future__ import annotations

import io
import random
import struct
from typing import Any

import grain
import numpy as np
from array_record.python.array_record_module import ArrayRecordWriter
from PIL import Image
from workload import Batches, Workload, random_window

HEADER = struct.Struct("<iii")  # label, and the height and width of raw pixels


def batches(workload: Workload) -> Batches:
    path, channels = f"{workload.scratch}/data.array_record", workload.manifest.channels
    writer = ArrayRecordWriter(path, "group_size:1,uncompressed")  # as advised for random access
    for image, label in workload.samples():
        if workload.is_encoded:
            writer.write(HEADER.pack(label, 0, 0) + image)
        else:
            writer.write(HEADER.pack(label, *image.shape[:2]) + image.tobytes())
    writer.close()

    def load(record: bytes) -> tuple[np.ndarray, int]:
        label, height, width = HEADER.unpack_from(record)
        image: Any
        if workload.is_encoded:
            image = Image.open(io.BytesIO(record[HEADER.size :]))
        else:
            image = np.frombuffer(record, np.uint8, offset=HEADER.size).reshape(height, width, -1)
            if not workload.crop:
                return image, label
            image = Image.fromarray(image[..., 0] if channels == 1 else image)
        if workload.crop:
            top, left, height, width = random_window(image.height, image.width)
            box = (left, top, left + width, top + height)
            image = image.resize((workload.crop,) * 2, Image.Resampling.BILINEAR, box)
            if random.random() < 0.5:
                image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return np.atleast_3d(np.asarray(image)), label

    source = grain.sources.ArrayRecordDataSource(path)
    data = grain.MapDataset.source(source).shuffle(seed=0).repeat().map(load)
    # Pillow frees the interpreter lock, so threads help there, and nowhere else.
    threads = workload.threads if workload.crop or workload.is_encoded else 0
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    return iter(data.batch(workload.batch_size).to_iter_dataset(options))
