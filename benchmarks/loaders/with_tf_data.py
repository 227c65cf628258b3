"""tf.data from TFRecord: parsing by the batch, fused JPEG cropping, autotuning and prefetching."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from workload import Batches, Workload

FEATURES = {
    "image": tf.io.FixedLenFeature([], tf.string),
    "label": tf.io.FixedLenFeature([], tf.int64),
}


def write(workload: Workload, path: str) -> None:
    with tf.io.TFRecordWriter(path) as writer:
        for image, label in workload.samples():
            example = tf.train.Example()
            feature = example.features.feature
            feature["label"].int64_list.value.append(label)
            if workload.is_encoded:
                stored = image
            elif None in workload.manifest.shape:
                stored = tf.io.serialize_tensor(image).numpy()
            else:
                stored = image.tobytes()
            feature["image"].bytes_list.value.append(stored)
            writer.write(example.SerializeToString())


def random_window(shape: Any) -> Any:
    size = tf.cast(shape[:2], tf.float32)
    area = size[0] * size[1] * tf.random.uniform([10, 1], 0.08, 1)
    ratio = tf.exp(tf.random.uniform([10, 1], -0.2877, 0.2877))
    tries = tf.concat([tf.round(tf.sqrt(area * tf.concat([1 / ratio, ratio], 1))), [size]], 0)
    window = tries[tf.argmax(tf.reduce_all((tries <= size) & (tries > 0), 1))]
    corner = tf.floor(tf.random.uniform([2]) * (size - window + 1))
    return tf.cast(tf.concat([corner, window], 0), tf.int32)


def batches(workload: Workload) -> Batches:
    path, manifest = f"{workload.scratch}/data.tfrecord", workload.manifest
    write(workload, path)

    def decode(stored: Any) -> Any:
        if workload.is_encoded:
            return tf.io.decode_image(stored, manifest.channels, expand_animations=False)
        if None in manifest.shape:
            return tf.ensure_shape(tf.io.parse_tensor(stored, tf.uint8), manifest.shape)
        return tf.reshape(tf.io.decode_raw(stored, tf.uint8), manifest.shape)

    def one(record: Any) -> tuple[Any, Any]:
        example = tf.io.parse_single_example(record, FEATURES)
        stored = example["image"]
        if not workload.crop:
            return decode(stored), example["label"]
        if manifest.encoding == "jpeg":
            window = random_window(tf.io.extract_jpeg_shape(stored))
            image = tf.io.decode_and_crop_jpeg(stored, window, manifest.channels)
        else:
            image = decode(stored)
            image = tf.image.crop_to_bounding_box(
                image, *tf.unstack(random_window(tf.shape(image)))
            )
        image = tf.image.resize(image, [workload.crop] * 2, antialias=True)
        return tf.image.random_flip_left_right(tf.cast(image + 0.5, tf.uint8)), example["label"]

    def many(records: Any) -> tuple[Any, Any]:
        examples = tf.io.parse_example(records, FEATURES)
        pixels = tf.io.decode_raw(examples["image"], tf.uint8)
        return tf.reshape(pixels, [-1, *manifest.shape]), examples["label"]

    window = min(manifest.samples, (1 << 30) * manifest.samples // manifest.size_bytes)
    data = tf.data.TFRecordDataset(path).shuffle(window).repeat()
    parallel = {"num_parallel_calls": tf.data.AUTOTUNE, "deterministic": False}
    if workload.crop or workload.is_encoded:
        data = data.map(one, **parallel).batch(workload.batch_size)
    else:
        data = data.batch(workload.batch_size).map(many, **parallel)
    return data.prefetch(tf.data.AUTOTUNE).as_numpy_iterator()
