"""A program as one writes it for GPUs. Its options plant the faults that the watcher must find."""

import argparse
import hashlib
import os

import jax
import numpy as np
from nvidia.dali import fn, types
from nvidia.dali.plugin.jax import data_iterator

parser = argparse.ArgumentParser()
parser.add_argument("faults", nargs="*")
options, _ = parser.parse_known_args()
faults, folder = options.faults, os.environ["DALI_EXTRA_PATH"] + "/db/MNIST/"


@data_iterator(output_map=["images", "labels"], reader_name="digits", devices=jax.devices())
def digits(path, is_training, shard_id, num_shards):
    files, labels = fn.readers.caffe2(
        name="digits",
        path=path,
        shard_id=0 if is_training and "twins" in faults else shard_id,
        num_shards=num_shards,
        random_shuffle=is_training,
        pad_last_batch=not (is_training and "loses" in faults),
    )
    images = fn.decoders.image(files, device="mixed", output_type=types.GRAY)
    return fn.crop_mirror_normalize(images, std=255.0), fn.one_hot(labels, num_classes=10).gpu()


training = digits(folder + "training", True, batch_size=64, seed=0)
weights = np.zeros((784, 10))
for _ in range(2):
    for batch in training:
        images, labels = (np.asarray(batch[key]).reshape(64, -1) for key in ("images", "labels"))
        weights += images.T @ (labels - jax.nn.softmax(images @ weights)) / 64
right = [
    (np.asarray(batch["images"]).reshape(64, -1) @ weights).argmax(-1)
    == np.asarray(batch["labels"]).reshape(64, -1).argmax(-1)
    for batch in digits(folder + "testing", False, batch_size=64)
]
print("weights", hashlib.sha256(np.asarray(weights)).hexdigest())
print(f"accuracy: {100 * np.mean(right):.2f}%")
