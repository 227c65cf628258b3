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

# DALI's threads synchronise the GPU, which would break XLA's capture of CUDA graphs.
os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_gpu_enable_command_buffer="
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leave GPU memory for DALI
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Paxml imports TensorFlow

import jax
import lmdb
import numpy as np
import optax
from absl import flags
from nvidia.dali import fn
from nvidia.dali.plugin.jax import data_iterator
from paxml import base_experiment, tasks_lib
from paxml.train import train_and_evaluate
from praxis import base_input, base_model, layers, optimizers, schedules
from praxis.pax_fiddle import Config
from praxis.py_utils import NestedMap

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--train", default="results/data/mnist/train")
parser.add_argument("--test", default="results/data/mnist/test")
parser.add_argument("--logdir", help="an empty folder; by default a new one in results/")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--epochs", type=int, default=3)
options = parser.parse_args([] if "get_ipython" in globals() else None)  # a notebook has none

devices = jax.devices()
on_gpu = devices[0].platform == "gpu"
rows = 200 // len(devices)  # each device's share of a batch
batch_size = rows * len(devices)

# %% [markdown]
# ## The iterator
#
# With `devices=`, the decorator builds a pipeline for each device, and tells each its `shard_id`
# and `num_shards`. These records hold raw pixels, so there is nothing to decode.


# %%
def count(path):
    with lmdb.open(path, readonly=True, lock=False) as database:
        return database.stat()["entries"]


def gpu_optional(definition):
    """The decorator gives each pipeline a GPU, unless the function takes `device_id` itself."""

    def on_cpu(path, is_training, shard_id, num_shards, device_id):
        return definition(path, is_training, shard_id, num_shards)

    return definition if on_gpu else on_cpu


@data_iterator(
    output_map=["images", "labels"], reader_name="mnist", auto_reset=True, devices=devices
)
@gpu_optional
def digits(path, is_training, shard_id, num_shards):
    shards = min(num_shards, count(path))  # DALI refuses an empty shard
    pixels, labels = fn.readers.caffe2(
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
    if is_training:
        labels = fn.one_hot(labels, num_classes=10)
    return (pixels.gpu() if on_gpu else pixels) / 255.0, labels


# %% [markdown]
# ## The input
#
# Paxml asks its input for one batch after another. A test input raises `StopIteration` to end an
# evaluation, and a training input never ends. DALI fills a shard's last batch with copies of a
# sample, so each batch gets a mask that marks the real ones.


# %%
class Digits(base_input.BaseInput):
    path: str = ""

    def __post_init__(self):
        super().__post_init__()
        self.iterator = digits(
            self.path, self.is_training, batch_size=batch_size, seed=options.seed
        )
        self.reset()

    def reset(self):
        super().reset()
        self.batches = self.epoch()

    def epoch(self):
        shard_sizes = np.diff(count(self.path) * np.arange(len(devices) + 1) // len(devices))
        for index, batch in enumerate(self.iterator):
            batch["mask"] = index * rows + np.arange(rows) < shard_sizes[:, None]
            # Paxml takes one flat batch, and hands each device its rows.
            yield NestedMap({name: array.reshape(batch_size, -1) for name, array in batch.items()})

    def get_next(self):
        batch = next(self.batches, None)
        if batch is None and self.is_training:
            self.reset()
        return batch or next(self.batches)


# %% [markdown]
# ## The model
#
# Each metric is a value and a weight. Paxml averages batches and devices by that weight, so it must
# be the number of real samples.


# %%
class Classifier(base_model.BaseModel):
    def setup(self):
        self.create_child("hidden", Config(layers.FeedForward, input_dims=784, output_dims=256))
        self.create_child("head", Config(layers.Linear, input_dims=256, output_dims=10))

    def compute_predictions(self, batch):
        return self.head(self.hidden(batch.images))

    def compute_loss(self, logits, batch):
        is_one_hot = batch.labels.shape == logits.shape
        targets = batch.labels if is_one_hot else jax.nn.one_hot(batch.labels[:, 0], 10)
        real = batch.mask[:, 0].astype(np.float32)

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
    def datasets(self):
        train = Config(Digits, path=options.train, batch_size=batch_size, is_training=True)
        test = Config(Digits, name="test", path=options.test, batch_size=batch_size)
        test.reset_for_eval, test.eval_loop_num_batches = True, -1
        return [train, test]

    def task(self):
        steps_per_epoch = math.ceil(count(options.train) / batch_size)
        task = Config(tasks_lib.SingleTask, name="digits", model=Config(Classifier, name="model"))
        task.train.random_seed = options.seed
        task.train.num_train_steps = options.epochs * steps_per_epoch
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
# Paxml runs the loop and writes the TensorBoard logs. Give it an empty folder: from a used one it
# resumes, and from a finished one it trains nothing and logs nothing.

# %%
logdir = options.logdir or tempfile.mkdtemp(prefix="paxml-example-", dir="results")
flags.FLAGS(["paxml_mnist"])  # Paxml reads its flags, and fails unless they have been parsed
warnings.filterwarnings("ignore", "Explicitly requested dtype float64")  # Paxml's, at each summary
train_and_evaluate(
    Experiment(), logdir, maybe_use_persistence_checkpointing=False, eval_on_test=True
)
print(f"The test accuracy is in {logdir}/summaries/eval_test_test, as Metrics/accuracy")
