# %% [markdown]
# # Paxml from a DALI iterator
#
# This program feeds Paxml's own trainer from MNIST, packed as raw pixels in a Caffe2 LMDB.
# `./suite run results/data/mnist/train/data.mdb` packs it.

# %%
import argparse
import math
import os
import tempfile
import warnings
from pathlib import Path

# DALI's threads synchronise the GPU, which would break XLA's capture of CUDA graphs.
os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_gpu_enable_command_buffer="
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leave GPU memory for DALI
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Paxml imports TensorFlow

import jax
import lmdb
import numpy as np
import optax
import tensorflow as tf
from absl import flags
from nvidia.dali import fn
from nvidia.dali.plugin.jax import data_iterator
from paxml import base_experiment, tasks_lib
from paxml.train import train_and_evaluate
from praxis import base_input, base_model, layers, optimizers, schedules
from praxis.pax_fiddle import Config
from praxis.py_utils import NestedMap

# %% [markdown]
# ## The pipeline
#
# This is what happens to each device's share of the data. These records hold raw pixels, so there
# is nothing to decode.


# %%
def digits(path, is_training, shard_id, num_shards, has_gpu):
    pixels, labels = read_shard(path, is_training, shard_id, num_shards)
    images = (pixels.gpu() if has_gpu else pixels) / 255.0
    return images, fn.one_hot(labels, num_classes=10) if is_training else labels[0]


# %% [markdown]
# ## The iterator
#
# The reader's arguments make each epoch hold every sample once. With `devices=`, `data_iterator`
# builds a pipeline for each device, and tells each its `shard_id` and `num_shards`.


# %%
def count(path):
    with lmdb.open(path, readonly=True, lock=False) as database:
        return database.stat()["entries"]


def read_shard(path, is_training, shard_id, num_shards):
    shards = min(num_shards, count(path))  # DALI refuses an empty shard
    return fn.readers.caffe2(
        name="mnist",
        path=path,
        shard_id=shard_id * shards // num_shards,
        num_shards=shards,
        stick_to_shard=True,
        random_shuffle=is_training,
        initial_fill=count(path) // shards,  # shuffle the whole shard; the default mixes 1,024
        tensor_init_bytes=1024,  # the default reserves 1 MB for each of those records
        pad_last_batch=True,  # without it, epochs run into each other and lose samples
    )


def make_iterator(path, is_training, batch_size, seed):
    # The decorator gives each pipeline a GPU, unless the function takes `device_id` itself.
    def on_gpu(shard_id, num_shards):
        return digits(path, is_training, shard_id, num_shards, has_gpu=True)

    def on_cpu(shard_id, num_shards, device_id):
        return digits(path, is_training, shard_id, num_shards, has_gpu=False)

    create = data_iterator(
        on_gpu if jax.default_backend() == "gpu" else on_cpu,
        output_map=["images", "labels"],
        reader_name="mnist",
        auto_reset=True,
        devices=jax.devices(),
    )
    return create(batch_size=batch_size, seed=seed)


# %% [markdown]
# ## The input
#
# Paxml asks its input for one flat batch after another, and hands each device its rows. A test
# input raises `StopIteration` to end an evaluation, and a training input never ends. DALI fills a
# shard's last batch with copies of a sample, so each batch gets a mask that marks the real ones.


# %%
def epoch(iterator, samples):
    devices, rows = jax.device_count(), iterator.batch_size
    shard_sizes = np.diff(samples * np.arange(devices + 1) // devices)
    for step, batch in enumerate(iterator):
        if devices > 1:  # this DALI stacks the batches only if there are several
            batch = {name: array.reshape(-1, *array.shape[2:]) for name, array in batch.items()}
        mask = step * rows + np.arange(rows) < shard_sizes[:, None]
        yield NestedMap(**batch, mask=mask.ravel())


class Digits(base_input.BaseInput):
    path: str = ""
    seed: int = 0

    def __post_init__(self):
        super().__post_init__()
        self.iterator = make_iterator(self.path, self.is_training, self.batch_size, self.seed)
        self.reset()

    def reset(self):
        super().reset()
        self.batches = epoch(self.iterator, count(self.path))

    def get_next(self):
        batch = next(self.batches, None)
        if batch is None and self.is_training:
            self.reset()
        return batch or next(self.batches)


# %% [markdown]
# ## The model
#
# To train another network, change `setup` and `compute_predictions`. Each metric is a value and a
# weight. Paxml averages batches and devices by that weight, so it must be the number of real
# samples.


# %%
class Classifier(base_model.BaseModel):
    def setup(self):
        self.create_child("hidden", Config(layers.FeedForward, input_dims=784, output_dims=256))
        self.create_child("head", Config(layers.Linear, input_dims=256, output_dims=10))

    def compute_predictions(self, batch):
        return self.head(self.hidden(batch.images.reshape(len(batch.images), -1)))

    def compute_loss(self, logits, batch):
        is_one_hot = batch.labels.shape == logits.shape
        targets = batch.labels if is_one_hot else jax.nn.one_hot(batch.labels, 10)
        real = batch.mask.astype(np.float32)

        def weighted(values):
            return (values * real).sum() / real.sum().clip(1), real.sum()

        loss = weighted(optax.softmax_cross_entropy(logits, targets))
        accuracy = weighted(logits.argmax(-1) == targets.argmax(-1))
        return NestedMap(loss=loss, accuracy=accuracy), NestedMap()


# %% [markdown]
# ## The experiment
#
# Without `eval_loop_num_batches=-1`, Paxml scores one batch and reports it as the test accuracy.


# %%
class Experiment(base_experiment.BaseExperiment):
    def __init__(self, train, test, seed, epochs, batch_size=200):
        self.train, self.test, self.seed, self.epochs = train, test, seed, epochs
        self.batch_size = batch_size - batch_size % jax.device_count()  # as DALI rounds it

    def datasets(self):
        common = {"batch_size": self.batch_size, "seed": self.seed}
        train = Config(Digits, path=self.train, is_training=True, **common)
        test = Config(Digits, path=self.test, name="test", **common)
        test.reset_for_eval, test.eval_loop_num_batches = True, -1
        return [train, test]

    def task(self):
        steps_per_epoch = math.ceil(count(self.train) / self.batch_size)
        task = Config(tasks_lib.SingleTask, name="digits", model=Config(Classifier, name="model"))
        task.train.random_seed = self.seed
        task.train.num_train_steps = self.epochs * steps_per_epoch
        task.train.summary_interval_steps = task.train.eval_interval_steps = steps_per_epoch
        task.train.eval_skip_train = True
        task.train.learner.loss_name = "loss"
        task.train.learner.optimizer = Config(
            optimizers.Sgd, learning_rate=0.1, momentum=0.9, lr_schedule=Config(schedules.Constant)
        )
        return task


# %% [markdown]
# ## The run
#
# Paxml runs the loop, and writes its scores only to TensorBoard logs. Give it an empty folder: from
# a used one it resumes, and from a finished one it trains nothing and logs nothing.


# %%
def last_score(logdir, tag):
    points = {
        event.step: float(tf.make_ndarray(value.tensor))
        for file in Path(logdir).glob("summaries/eval_test_test/events*")
        for event in tf.compat.v1.train.summary_iterator(str(file))
        for value in event.summary.value
        if value.tag == tag
    }
    return points[max(points)]


def main(train, test, logdir, seed, epochs):
    logdir = logdir or tempfile.mkdtemp(prefix="paxml-example-", dir="results")
    flags.FLAGS(["paxml_mnist"])  # Paxml reads its flags, and fails unless they have been parsed
    warnings.filterwarnings("ignore", "Explicitly requested dtype float64")  # at each summary
    experiment = Experiment(train, test, seed, epochs)
    train_and_evaluate(
        experiment, logdir, maybe_use_persistence_checkpointing=False, eval_on_test=True
    )
    accuracy = last_score(logdir, "Metrics/accuracy")
    scored = last_score(logdir, "Metrics/accuracy-weight")
    print(f"test accuracy {accuracy:.4f} on {scored:.0f} images; the logs are in {logdir}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--train", default="results/data/mnist/train")
    parser.add_argument("--test", default="results/data/mnist/test")
    parser.add_argument("--logdir", help="an empty folder; by default a new one in results/")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args([] if "get_ipython" in globals() else None)  # a notebook has none
    main(**vars(options))
