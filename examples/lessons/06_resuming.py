# %% [markdown]
# # 6. Stopping and resuming
#
# A resumed job should end with the same weights as one that never stopped. For that, its
# checkpoint must hold the iterator's position as well as the model.
#
# With `enable_checkpointing=True`, `iterator.checkpoints()` returns a list of bytes, with an entry
# for each pipeline. It covers the reader's place, the shuffle and every random operator. Pass it
# as `checkpoints=` to a new iterator with the same pipeline and the same shards.

# %%
import itertools
import os
import tempfile

import jax
import jax.numpy as jnp
import optax
import orbax.checkpoint as ocp
from nvidia.dali import fn, types
from nvidia.dali.plugin.jax import data_iterator

TRAIN = os.environ.get("TRAIN", "../../results/data/lesson-digits/train")


@data_iterator(output_map=["images", "labels"], reader_name="mnist", auto_reset=True)
def digits():
    files, labels = fn.readers.caffe2(
        path=TRAIN, name="mnist", random_shuffle=True, pad_last_batch=True, tensor_init_bytes=1024
    )
    images = fn.decoders.image(files, device="mixed", output_type=types.GRAY)
    angle = fn.random.uniform(range=[-10.0, 10.0])
    images = fn.rotate(images, angle=angle, keep_size=True, fill_value=0)
    return fn.reshape(images / 255.0, shape=[28 * 28]), fn.one_hot(labels, num_classes=10).gpu()


def new_iterator(checkpoints=None):
    return digits(batch_size=200, seed=0, enable_checkpointing=True, checkpoints=checkpoints)


@jax.jit
def train_step(weights, batch):
    def loss(weights):
        return optax.softmax_cross_entropy(batch["images"] @ weights, batch["labels"]).mean()

    return weights - 0.5 * jax.grad(loss)(weights)


def train(weights, iterator, steps):
    epochs = itertools.chain.from_iterable(itertools.repeat(iterator))
    for batch in itertools.islice(epochs, steps):
        weights = train_step(weights, batch)
    return weights


start = jnp.zeros((28 * 28, 10))
unbroken = train(start, new_iterator(), steps=30)

# %% [markdown]
# ## Saving both
#
# This job stops after 10 of its 30 steps, within the first epoch. Orbax writes the two parts as one
# checkpoint, which appears whole or not at all. An optimiser's state would go beside the weights.

# %%
folder = tempfile.TemporaryDirectory()
iterator = new_iterator()
weights = train(start, iterator, steps=10)

with ocp.CheckpointManager(folder.name) as manager:
    model = ocp.args.StandardSave({"weights": weights})
    position = ocp.args.JsonSave([part.hex() for part in iterator.checkpoints()])
    manager.save(10, args=ocp.args.Composite(model=model, position=position))

with ocp.CheckpointManager(folder.name) as manager:
    model, position = ocp.args.StandardRestore({"weights": start}), ocp.args.JsonRestore()
    step = manager.latest_step()
    saved = manager.restore(step, args=ocp.args.Composite(model=model, position=position))
folder.cleanup()

# %% [markdown]
# ## The trap: restoring only the model
#
# A new iterator with the same seed starts from the first batch again. A job that is often
# interrupted sees its first samples many times, and may never reach the last.

# %%
replayed = train(saved.model["weights"], new_iterator(), steps=30 - step)
print(f"the weights are off by up to {abs(replayed - unbroken).max():.4f}")

# %% [markdown]
# Restore the position too.

# %%
iterator = new_iterator(checkpoints=[bytes.fromhex(part) for part in saved.position])
resumed = train(saved.model["weights"], iterator, steps=30 - step)
print(f"the weights are off by up to {abs(resumed - unbroken).max():.4f}")

# %% [markdown]
# ## Check
#
# The resumed job crossed into its second epoch, and ended with the unbroken job's weights.

# %%
assert jnp.allclose(resumed, unbroken, atol=1e-6)
