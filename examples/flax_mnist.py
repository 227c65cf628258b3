# %% [markdown]
# # Example: Flax on MNIST
#
# This program trains a digit classifier on all of your GPUs, and scores it on every test image.
# Without a GPU, dalisuite or `daliaudit run` runs it on the CPU.
#
# It reads MNIST as PNG records in a Caffe2 LMDB. In a clone of dalisuite,
# `./suite run results/data/mnist-png/train/data.mdb` packs that.

# %%
import argparse
import os

import jax
import numpy as np
import optax
from flax import nnx
from nvidia.dali import fn, types
from nvidia.dali.plugin.jax.clu import peekable_data_iterator
from tensorboard.summary import Writer

# JAX must leave GPU memory for DALI, and capture no CUDA graphs while DALI's threads run.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_gpu_enable_command_buffer="

# %% [markdown]
# ## The iterator
#
# With `sharding=`, DALI builds a pipeline for each device, and tells each its `shard_id` and
# `num_shards`. A batch is a dict of arrays whose rows are spread over the devices.

# %%
sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "batch"), jax.P("batch"))


@peekable_data_iterator(output_map=["images", "labels"], reader_name="mnist", sharding=sharding)
def digits(path, is_training, shard_id, num_shards):
    files, labels = fn.readers.caffe2(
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
    images = fn.decoders.image(files, device="mixed", output_type=types.GRAY)
    return images / 255.0, labels[0].gpu()


# %% [markdown]
# DALI fills each shard's last batch with copies of a sample. The peekable iterator knows which rows
# are real, and that mask keeps the copies out of the loss and the score.


# %%
def epoch(iterator):
    for batch in iterator:
        yield {**batch, "mask": iterator.is_nonpadding}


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
# The loss is one mean over the whole batch, so `jit` combines the devices' gradients by itself.
# `model.train()` and `model.eval()` switch dropout and batch statistics, if the model has any.


# %%
@nnx.jit
def train_step(model, optimizer, batch):
    def loss_of(model):
        logits = model(batch["images"])
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch["labels"])
        return losses.mean(where=batch["mask"])

    loss, gradients = nnx.value_and_grad(loss_of)(model)
    optimizer.update(model, gradients)
    return loss


@nnx.jit
def score_step(model, batch):
    is_right = model(batch["images"]).argmax(-1) == batch["labels"]
    return is_right.sum(where=batch["mask"]), batch["mask"].sum()


def evaluate(model, batches):
    """Returns the accuracy, and the number of images that it covers."""
    model.eval()
    right, scored = np.sum([score_step(model, batch) for batch in batches], axis=0)
    return right / scored, scored


# %% [markdown]
# ## The run
#
# The TensorBoard log also says how many steps were planned and how many images were scored. With
# those, dalisuite can check that the run was complete.


# %%
def main(train, test, logdir, seed, epochs, batch_size=200):
    training = digits(train, is_training=True, batch_size=batch_size, seed=seed)
    testing = digits(test, is_training=False, batch_size=batch_size, seed=seed)
    model = make_model(nnx.Rngs(seed))
    clip = optax.clip_by_global_norm(2.0)  # at this rate, a deeper model would diverge without it
    optimizer = nnx.Optimizer(model, optax.chain(clip, optax.sgd(0.1, momentum=0.9)), wrt=nnx.Param)

    logs, steps = Writer(logdir), epochs * len(training)
    logs.add_scalar("train/planned_steps", steps, step=0)
    for _ in range(epochs):
        model.train()
        losses = [float(train_step(model, optimizer, batch)) for batch in epoch(training)]
        accuracy, scored = evaluate(model, epoch(testing))
        step = int(optimizer.step[...])
        logs.add_scalar("train/loss", np.mean(losses), step)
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
