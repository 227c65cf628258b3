# %% [markdown]
# # Flax from a DALI iterator
#
# This program trains a digit classifier on every device that JAX has, from MNIST packed as PNG
# records in a Caffe2 LMDB. `./suite run results/data/mnist-png/train/data.mdb` packs it.

# %%
import argparse
import os

# Without a GPU, JAX simulates two devices. It reads this variable when it starts.
os.environ.setdefault("XLA_FLAGS", "--xla_force_host_platform_device_count=2")
# DALI's threads synchronise the GPU, which would break XLA's capture of CUDA graphs.
os.environ["XLA_FLAGS"] += " --xla_gpu_enable_command_buffer="
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leave GPU memory for DALI

import jax
import lmdb
import numpy as np
import optax
from flax import nnx
from nvidia.dali import fn, types
from nvidia.dali.plugin.jax import data_iterator
from tensorboard.summary import Writer

# %% [markdown]
# ## The pipeline
#
# This is what happens to each device's share of the data.


# %%
def digits(path, is_training, shard_id, num_shards, has_gpu):
    files, labels = read_shard(path, is_training, shard_id, num_shards)
    images = fn.decoders.image(files, device="mixed" if has_gpu else "cpu", output_type=types.GRAY)
    images = fn.crop_mirror_normalize(images, std=255.0, output_layout="HWC")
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
# DALI stacks the devices' batches, and fills each shard's last one with copies of a sample. `epoch`
# joins them into one flat batch that is spread over the devices. It adds a mask of the real
# samples, so that the copies count for nothing in the loss or the score.


# %%
def epoch(iterator, samples):
    devices, rows = jax.devices(), iterator.batch_size
    sharding = jax.NamedSharding(jax.sharding.Mesh(devices, "batch"), jax.P("batch"))
    shard_sizes = np.diff(samples * np.arange(len(devices) + 1) // len(devices))
    for step, batch in enumerate(iterator):
        batch["mask"] = step * rows + np.arange(rows) < shard_sizes[:, None]
        flat = {name: array.reshape(-1, *array.shape[2:]) for name, array in batch.items()}
        yield jax.device_put(flat, sharding)


# %% [markdown]
# ## The model
#
# Any NNX module fits here, if it takes images of shape `(batch, 28, 28, 1)` and returns logits.


# %%
def make_model(rngs):
    return nnx.Sequential(
        lambda images: images.reshape(len(images), -1),
        nnx.Linear(28 * 28, 256, rngs=rngs),
        nnx.relu,
        nnx.Linear(256, 10, rngs=rngs),
    )


# %% [markdown]
# ## Training and scoring
#
# The weights are on every device, and the batch is split among them. The loss is one mean over
# the whole batch, so `jit` sums the devices' gradients and every copy takes the same step.
# `model.train()` and `model.eval()` switch dropout and batch statistics, if the model has any.


# %%
@nnx.jit
def train_step(model, optimizer, batch):
    def loss_of(model):
        losses = optax.softmax_cross_entropy(model(batch["images"]), batch["labels"])
        return losses.mean(where=batch["mask"])

    loss, gradients = nnx.value_and_grad(loss_of)(model)
    optimizer.update(model, gradients)
    return loss


@nnx.jit
def score_step(model, batch):
    is_right = model(batch["images"]).argmax(-1) == batch["labels"]
    return (is_right & batch["mask"]).sum(), batch["mask"].sum()


def train_epoch(model, optimizer, batches):
    """Returns the mean loss."""
    model.train()
    return np.mean([float(train_step(model, optimizer, batch)) for batch in batches])


def evaluate(model, batches):
    """Returns the accuracy, and the number of images that it covers."""
    model.eval()
    right, scored = np.sum([score_step(model, batch) for batch in batches], axis=0)
    return right / scored, scored


# %% [markdown]
# ## The run


# %%
def main(train, test, logdir, seed, epochs, batch_size=200):
    training = make_iterator(train, is_training=True, batch_size=batch_size, seed=seed)
    testing = make_iterator(test, is_training=False, batch_size=batch_size, seed=seed)
    model = make_model(nnx.Rngs(seed))
    clip = optax.clip_by_global_norm(2.0)  # at this rate, a deeper model would diverge without it
    optimizer = nnx.Optimizer(model, optax.chain(clip, optax.sgd(0.1, momentum=0.9)), wrt=nnx.Param)

    logs, steps = Writer(logdir), epochs * len(training)
    for step in range(len(training), steps + 1, len(training)):
        loss = train_epoch(model, optimizer, epoch(training, count(train)))
        accuracy, scored = evaluate(model, epoch(testing, count(test)))
        logs.add_scalar("train/loss", loss, step)
        logs.add_scalar("test/accuracy", accuracy, step)
        logs.add_scalar("test/samples", scored, step)
        print(f"step {step} of {steps}, test accuracy {accuracy:.4f} on {scored} images")
    logs.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--train", default="results/data/mnist-png/train")
    parser.add_argument("--test", default="results/data/mnist-png/test")
    parser.add_argument("--logdir", default="results/examples/flax")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args([] if "get_ipython" in globals() else None)  # a notebook has none
    main(**vars(options))
