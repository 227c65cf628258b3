# %% [markdown]
# # 4. Several devices
#
# Given `sharding=` or `devices=`, the decorator builds a pipeline for each device. It tells each
# its `shard_id` and `num_shards`, which you pass on to the reader. If you do not, every device
# trains on the same samples.
#
# - `batch_size` is that of all devices together. DALI divides it by their number and rounds down,
#   so choose a multiple.
# - Every output must be on the GPU, the labels too.
# - `stick_to_shard=True` keeps a device on one shard. Otherwise it moves to the next shard in each
#   epoch, and the mask below would no longer fit.

# %%
import os

import jax
import jax.numpy as jnp
import numpy as np
import optax
from nvidia.dali import fn, types
from nvidia.dali.plugin.jax import data_iterator

jax.config.update("jax_num_cpu_devices", 2)  # for a machine with no GPU
TRAIN = os.environ.get("TRAIN", "../../results/data/lesson-digits/train")
DEVICES, ROWS = jax.device_count(), 64


def digits(shard_id, num_shards):
    files, labels = fn.readers.caffe2(
        path=TRAIN,
        name="mnist",
        shard_id=shard_id,
        num_shards=num_shards,
        stick_to_shard=True,
        pad_last_batch=True,
    )
    images = fn.decoders.image(files, device="mixed", output_type=types.GRAY)
    names = fn.get_property(files, key="source_info")
    return fn.reshape(images / 255.0, shape=[28 * 28]), labels[0].gpu(), names.gpu()


common = {"output_map": ["images", "labels", "names"], "reader_name": "mnist", "auto_reset": True}

# %% [markdown]
# ## `sharding=`, for `jit`
#
# Each output is one flat array, whose rows are spread over the devices.

# %%
sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "batch"), jax.P("batch"))
sharded = data_iterator(digits, sharding=sharding, **common)(batch_size=DEVICES * ROWS)
flat = list(sharded)[0]  # a whole epoch, so that the next loop starts a new one
print("whole:", flat["images"].shape)
for shard in flat["images"].addressable_shards:
    print(shard.device, shard.data.shape)

# %% [markdown]
# ## The mask
#
# Each shard pads its own last batch, so the copies are not all at the end of the flat array. With
# `n` samples, shard `i` starts at sample `n * i // num_shards`. That tells you each shard's size,
# and so which of its rows are real. It holds with shuffling too, and for DALI's other readers.
#
# Take `n` from an iterator with one shard, because the `size` of a sharded one includes padding.
# The iterator of [lesson 11](11_peekable.py) works out this mask for you.

# %%
SAMPLES = data_iterator(digits, **common)(shard_id=0, num_shards=1, batch_size=1).size


def masked_epoch(iterator, samples):
    shard_sizes = np.diff(samples * np.arange(DEVICES + 1) // DEVICES)
    for step, batch in enumerate(iterator):
        mask = step * ROWS + np.arange(ROWS) < shard_sizes[:, None]
        yield {**batch, "mask": jax.device_put(mask.ravel(), sharding)}


def real_names(batches):
    return [n.tobytes() for b in batches for n in np.asarray(b["names"])[np.asarray(b["mask"])]]


epochs = [real_names(masked_epoch(sharded, SAMPLES)) for _ in range(2)]
for names in epochs:
    print(len(names), "real rows,", len(set(names)), "distinct")

# %% [markdown]
# ## The loss
#
# Write the loss as for one device, as a mean over the real rows. `jit` then combines the devices'
# gradients by itself. Here is the gradient of an epoch's last batch, which is mostly padding.


# %%
def losses(weights, batch):
    logits = batch["images"] @ weights
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch["labels"])


def loss(weights, batch):
    return losses(weights, batch).mean(where=batch["mask"])


weights = jnp.zeros((28 * 28, 10))
last = list(masked_epoch(sharded, SAMPLES))[-1]
from_jit = np.asarray(jax.jit(jax.grad(loss))(weights, last))
print(last["mask"].sum(), "of its", len(last["mask"]), "rows are real")

# %% [markdown]
# ## `devices=`, for `pmap`
#
# Each output gets a first axis for the device. Name all of JAX's devices: DALI divides the batch
# by their number even if you name fewer.

# %%
for_pmap = data_iterator(digits, devices=jax.devices(), **common)(batch_size=DEVICES * ROWS)
stacked = {**list(for_pmap)[-1], "mask": np.asarray(last["mask"]).reshape(DEVICES, ROWS)}
print("stacked:", stacked["images"].shape)

# %% [markdown]
# ## The trap: `pmap` does not combine gradients
#
# Each device gets the gradient of its own rows. The copies of the model then drift apart, and each
# learns from a part of the data.

# %%
apart = np.asarray(jax.pmap(lambda batch: jax.grad(loss)(weights, batch))(stacked))
print(f"the devices' gradients differ by {np.ptp(apart, axis=0).max():.4f}")

# %% [markdown]
# Add up the devices' gradients with `psum`, and divide by the number of real rows on all devices.
# The usual `pmean` is right only while every device has the same number of real rows.


# %%
def combined(batch):
    gradient = jax.grad(lambda weights: losses(weights, batch).sum(where=batch["mask"]))(weights)
    return jax.lax.psum(gradient, "batch") / jax.lax.psum(batch["mask"].sum(), "batch")


from_pmap = np.asarray(jax.pmap(combined, axis_name="batch")(stacked))
print(f"now they differ by {np.ptp(from_pmap, axis=0).max():.4f}")

# %% [markdown]
# ## Check
#
# Each epoch holds every sample once. `jit` found the gradient of the real rows alone, and so did
# each device of `pmap`.

# %%
real_rows = {name: np.asarray(array)[np.asarray(last["mask"])] for name, array in last.items()}
assert all(len(names) == len(set(names)) == SAMPLES for names in epochs)
assert np.allclose(from_jit, jax.grad(loss)(weights, real_rows), atol=1e-4)
assert np.allclose(from_pmap, from_jit, atol=1e-4)
