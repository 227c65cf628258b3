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
flat = list(sharded)[0]
print("whole:", flat["images"].shape)
for shard in flat["images"].addressable_shards:
    print(shard.device, shard.data.shape)

# %% [markdown]
# ## The mask
#
# Each shard pads its own last batch, so the copies are not all at the end. Of `n` samples, shard
# `i` starts at sample `n * i // num_shards`. That gives each shard's size, and so its real rows.
# This holds with shuffling too, and for DALI's other readers. Take `n` from an iterator with one
# shard, since the `size` of a sharded one includes padding.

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
# Write the loss as for one device. It is a mean over the whole batch, so `jit` combines the
# devices' gradients by itself.


# %%
def loss(weights, batch):
    logits = batch["images"] @ weights
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch["labels"]).mean()


weights = jnp.zeros((28 * 28, 10))
from_jit = np.asarray(jax.jit(jax.grad(loss))(weights, flat))

# %% [markdown]
# ## `devices=`, for `pmap`
#
# Each output gets a first axis for the device. Name all of JAX's devices: DALI divides the batch
# by their number even if you name fewer.

# %%
stacked = next(data_iterator(digits, devices=jax.devices(), **common)(batch_size=DEVICES * ROWS))
print("stacked:", stacked["images"].shape)

# %% [markdown]
# ## The trap: `pmap` does not combine gradients
#
# Each device gets the gradient of its own rows. The copies of the model then drift apart, and each
# learns from a part of the data. Average the gradients with `pmean`.

# %%
apart = np.asarray(jax.pmap(lambda batch: jax.grad(loss)(weights, batch))(stacked))
print(f"without pmean, the devices differ by {np.ptp(apart, axis=0).max():.4f}")


def averaged(batch):
    return jax.lax.pmean(jax.grad(loss)(weights, batch), "batch")


from_pmap = np.asarray(jax.pmap(averaged, axis_name="batch")(stacked))
print(f"with pmean, by {np.ptp(from_pmap, axis=0).max():.4f}")

# %% [markdown]
# ## Check
#
# Each epoch holds every sample once, and each device of `pmap` has the gradient that `jit` found.

# %%
assert all(len(names) == len(set(names)) == SAMPLES for names in epochs)
assert np.allclose(from_pmap, from_jit, atol=1e-4)
