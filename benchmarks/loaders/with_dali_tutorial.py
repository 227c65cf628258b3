"""DALI as its tutorials use it: default settings, and float32 normalised in the pipeline."""

from __future__ import annotations

from typing import Any

from nvidia.dali import fn, types
from nvidia.dali.plugin.jax import data_iterator
from workload import MEAN, STD, Batches, Workload


def batches(workload: Workload) -> Batches:
    colour = types.GRAY if workload.manifest.channels == 1 else types.RGB

    @data_iterator(output_map=["images", "labels"], reader_name="reader", auto_reset=True)
    def definition() -> tuple[Any, Any]:
        images, labels = fn.readers.caffe2(path=workload.folder, random_shuffle=True, name="reader")
        if not workload.is_encoded:
            images = fn.reshape(images, layout="HWC")
            if workload.crop:
                images = fn.random_resized_crop(images, size=[workload.crop] * 2)
        elif workload.crop:
            images = fn.decoders.image_random_crop(images, output_type=colour)
            images = fn.resize(images, size=[workload.crop] * 2)
        else:
            images = fn.decoders.image(images, output_type=colour)
        mirror = fn.random.coin_flip() if workload.crop else 0
        images = fn.crop_mirror_normalize(
            images, mean=MEAN, std=STD, mirror=mirror, output_layout="HWC"
        )
        return images, fn.one_hot(labels, num_classes=len(workload.manifest.classes))

    iterator = definition(batch_size=workload.batch_size, device_id=None)
    while True:
        for batch in iterator:
            yield batch["images"], batch["labels"]
