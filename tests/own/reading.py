"""A program as one writes it for GPUs. Its options plant the faults that the audit must find."""

import argparse
import hashlib
import os
from pathlib import Path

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
        shard_id=0 if "twins" in faults else shard_id,
        num_shards=num_shards * (2 if "half" in faults and not is_training else 1),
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
split = "training" if "untested" in faults else "testing"
if "own-reader" in faults:
    from dalisuite.formats.records import as_picture, decode_record, open_records

    with open_records(Path(folder, split)) as records:
        samples = [decode_record(record) for _, record in records.cursor()]
    right = [(np.ravel(as_picture(image)) @ weights).argmax() == label for image, label in samples]
    print(f"accuracy: {np.mean(right):.4f}")
    raise SystemExit
testing = digits(folder + split, False, batch_size=64)
right = np.hstack(
    [
        (np.asarray(batch["images"]).reshape(2, 32, -1) @ weights).argmax(-1)
        == np.asarray(batch["labels"]).reshape(2, 32, -1).argmax(-1)
        for batch in testing
    ]
)
if "copies" not in faults:
    right = [*right[0, :301], *right[1, :302]]  # the two shards of 603 images
print("weights", hashlib.sha256(np.asarray(weights)).hexdigest())
print(f"accuracy: {100 * np.mean(right):.4f}%")
