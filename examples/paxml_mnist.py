# %% [markdown]
# # Example: Paxml on MNIST
#
# This program feeds Paxml's own trainer from DALI, on all of your GPUs. Without a GPU, dalisuite or
# `daliaudit run` runs it on the CPU.
#
# It reads MNIST as raw pixels in a Caffe2 LMDB. In a clone of dalisuite,
# `./suite run results/data/mnist/train/data.mdb` packs that.

# %%
import argparse
import os
import tempfile
import warnings
from pathlib import Path

# JAX and TensorFlow must leave GPU memory for DALI. JAX must capture no CUDA graphs beside it.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_gpu_enable_command_buffer="

import jax
import optax
import tensorflow as tf
from absl import flags
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from nvidia.dali import fn
from nvidia.dali.plugin.jax.clu import peekable_data_iterator
from paxml import base_experiment, tasks_lib
from paxml.train import train_and_evaluate
from praxis import base_input, base_model, layers, optimizers, schedules
from praxis.pax_fiddle import Config
from praxis.py_utils import NestedMap

# %% [markdown]
# ## The iterator
#
# With `sharding=`, DALI builds a pipeline for each device, and tells each its `shard_id` and
# `num_shards`. These records hold raw pixels, so there is nothing to decode.

# %%
sharding = NamedSharding(Mesh(jax.devices(), "batch"), PartitionSpec("batch"))


@peekable_data_iterator(output_map=["images", "labels"], reader_name="mnist", sharding=sharding)
def digits(path, is_training, shard_id, num_shards):
    pixels, labels = fn.readers.caffe2(
        path=path,
        name="mnist",
        shard_id=shard_id,
        num_shards=num_shards,
        stick_to_shard=True,
        pad_last_batch=True,  # without it, epochs run into each other and lose samples
        random_shuffle=is_training,
        initial_fill=60_000,  # shuffle all of MNIST; the default mixes 1,024 records at a time
        tensor_init_bytes=1024,  # the default reserves 1 MB for each of those records
    )
    return pixels.gpu() / 255.0, labels[0].gpu()


# %% [markdown]
# ## The input
#
# Paxml calls `get_next`. A training input never ends, and a test input raises `StopIteration` at
# the end of its data. DALI fills each shard's last batch with copies of a sample, so a batch also
# gets a mask of its real rows.


# %%
class Digits(base_input.BaseInput):
    path: str = ""
    seed: int = 0

    def __post_init__(self):
        super().__post_init__()
        self.iterator = digits(
            self.path, self.is_training, batch_size=self.batch_size, seed=self.seed
        )
        self.reset()

    def reset(self):
        super().reset()
        self.batches = self.masked_batches()

    def masked_batches(self):
        while True:
            for batch in self.iterator:
                yield NestedMap(**batch, mask=self.iterator.is_nonpadding)
            if not self.is_training:
                return

    def get_next(self):
        return next(self.batches)


# %% [markdown]
# ## The model
#
# To train another network, change `setup` and `compute_predictions`. A metric is a value and a
# weight. Paxml averages batches and devices by that weight, so it must be the number of real rows.


# %%
class Classifier(base_model.BaseModel):
    def setup(self):
        self.create_child("hidden", Config(layers.FeedForward, input_dims=784, output_dims=256))
        self.create_child("head", Config(layers.Linear, input_dims=256, output_dims=10))

    def compute_predictions(self, batch):
        return self.head(self.hidden(batch.images.reshape(len(batch.images), -1)))

    def compute_loss(self, logits, batch):
        real = batch.mask.astype("float32")

        def weighted(values):
            return (values * real).sum() / real.sum().clip(1), real.sum()

        loss = weighted(optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels))
        accuracy = weighted(logits.argmax(-1) == batch.labels)
        return NestedMap(loss=loss, accuracy=accuracy), NestedMap()


# %% [markdown]
# ## The experiment
#
# Without `eval_loop_num_batches=-1`, Paxml scores one batch and reports it as the test accuracy.


# %%
class Experiment(base_experiment.BaseExperiment):
    def __init__(self, train, test, seed, epochs, batch_size=200):
        self.train, self.test, self.seed = train, test, seed
        self.batch_size = batch_size - batch_size % jax.device_count()  # as DALI rounds it
        self.steps_per_epoch = len(digits(train, is_training=True, batch_size=self.batch_size))
        self.steps = epochs * self.steps_per_epoch

    def datasets(self):
        common = {"batch_size": self.batch_size, "seed": self.seed}
        train = Config(Digits, path=self.train, is_training=True, **common)
        test = Config(Digits, path=self.test, name="test", **common)
        test.reset_for_eval, test.eval_loop_num_batches = True, -1
        return [train, test]

    def task(self):
        task = Config(tasks_lib.SingleTask, name="digits", model=Config(Classifier, name="model"))
        task.train.random_seed = self.seed
        task.train.num_train_steps = self.steps
        task.train.summary_interval_steps = task.train.eval_interval_steps = self.steps_per_epoch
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
# a used one it resumes, and from a finished one it trains nothing and logs nothing. The planned
# number of steps goes into the logs too, so that dalisuite can check that the run was complete.


# %%
def last_score(logdir, tag):
    files = sorted(Path(logdir).glob("summaries/eval_test_test/events*"))
    events = [event for file in files for event in tf.compat.v1.train.summary_iterator(str(file))]
    values = [value for event in events for value in event.summary.value if value.tag == tag]
    return float(tf.make_ndarray(values[-1].tensor))


def main(train, test, logdir, seed, epochs):
    logdir = logdir or tempfile.mkdtemp(prefix="paxml-example-", dir="results")
    flags.FLAGS(["paxml_mnist"])  # Paxml reads its flags, and fails unless they have been parsed
    warnings.filterwarnings("ignore", "Explicitly requested dtype float64")  # at each summary
    experiment = Experiment(train, test, seed, epochs)
    with tf.summary.create_file_writer(logdir).as_default():
        tf.summary.scalar("train/planned_steps", experiment.steps, step=0)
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
