# %% [markdown]
# # 10. JAX inside the pipeline
#
# `jax_function` turns a JAX function into a DALI operator. Use it for a step that DALI lacks, or
# that you already have in JAX. It runs on the device where its inputs are.
#
# The function gets whole batches, so all samples must have one shape by then. Write it for one
# image, and add `vmap`. JAX arrays have no layout, so `output_layouts` names the axes again for the
# operators that follow. This one is *cutout*, which blanks a random square.

# %%
import os

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
from nvidia.dali import fn, types
from nvidia.dali.plugin.jax import data_iterator
from nvidia.dali.plugin.jax.fn import jax_function

TRAIN = os.environ.get("TRAIN", "../../results/data/lesson-digits/train")


def cutout(image, key):
    top, left = jax.random.randint(key, [2], 0, 28 - 10 + 1)
    square = jnp.full((10, 10, 1), 128, image.dtype)
    return jax.lax.dynamic_update_slice(image, square, (top, left, 0))


@data_iterator(output_map=["before", "after"], reader_name="mnist")
def digits(augment):
    files, _ = fn.readers.caffe2(path=TRAIN, name="mnist")
    images = fn.decoders.image(files, device="mixed", output_type=types.GRAY)
    return images, augment(images)


def squares_in_two_batches(augment):
    """Draw two batches, and return which of their pixels changed."""
    iterator = digits(augment, batch_size=8, seed=0)
    batches = [jax.device_get(next(iterator)) for _ in range(2)]
    _, axes = plt.subplots(2, 8, figsize=(8, 2.1), subplot_kw={"xticks": [], "yticks": []})
    for axis, image in zip(axes.flat, np.concatenate([b["after"] for b in batches]), strict=True):
        axis.imshow(image, cmap="gray_r", vmin=0, vmax=255)
    plt.show()
    return [batch["after"] != batch["before"] for batch in batches]


# %% [markdown]
# ## The trap: the same random numbers in every batch
#
# A key that is made inside the function is the same at each call. The squares look random within a
# batch, but the second row repeats the first.


# %%
@jax_function(output_layouts="HWC")
@jax.jit
def with_a_fixed_key(images):
    return jax.vmap(cutout)(images, jax.random.split(jax.random.key(0), len(images)))


first, second = squares_in_two_batches(with_a_fixed_key)

# %% [markdown]
# Let DALI draw a seed for each sample, and pass it in. The squares then follow the iterator's
# `seed`, and differ from batch to batch. All inputs must be on one device, so the seeds get
# `.gpu()`.


# %%
@jax_function(output_layouts="HWC")
@jax.jit
@jax.vmap
def with_a_seed(image, seed):
    return cutout(image, jax.random.key(seed))


def seeded(images):
    return with_a_seed(images, fn.random.uniform(range=[0, 2**24], dtype=types.INT32).gpu())


first, second = squares_in_two_batches(seeded)

# %% [markdown]
# ## Check
#
# Each image changed in about 100 pixels, and few squares lie where they did a batch earlier.

# %%
changed = first.sum((1, 2, 3))
assert ((90 <= changed) & (changed <= 100)).all()
assert (first & second).sum() < first.sum() / 2
