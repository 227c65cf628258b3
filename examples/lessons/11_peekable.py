# %% [markdown]
# # 11. A peekable iterator
#
# CLU and T5X want to know a batch's shapes before they train, and to fetch the next batch while a
# step runs. `peekable_data_iterator` takes the arguments of `data_iterator`, and adds what they
# ask for. It needs the package `clu`.

# %%
import os

import jax
import numpy as np
from nvidia.dali import fn, types
from nvidia.dali.plugin.jax.clu import peekable_data_iterator

TRAIN = os.environ.get("TRAIN", "../../results/data/lesson-digits/train")


@peekable_data_iterator(output_map=["images", "labels"], reader_name="mnist", auto_reset=True)
def digits():
    files, labels = fn.readers.caffe2(path=TRAIN, name="mnist", pad_last_batch=True)
    return fn.decoders.image(files, device="mixed", output_type=types.GRAY), labels[0].gpu()


iterator = digits(batch_size=192)
spec = iterator.element_spec
for name in sorted(spec):
    print(name, spec[name].shape, spec[name].dtype)

# %% [markdown]
# `element_spec` is enough to compile a step before the loop starts. `peek()` returns the next batch
# and leaves it in the iterator, and `peek_async()` does so in a thread. While a peeked batch is
# waiting, `checkpoints()` raises an error, so save right after `next`.


# %%
def count_classes(batch, mask):
    return jax.numpy.bincount(batch["labels"], mask.astype(int), length=10)


shapes = {name: jax.ShapeDtypeStruct(each.shape, each.dtype) for name, each in spec.items()}
step = jax.jit(count_classes).lower(shapes, jax.ShapeDtypeStruct([192], bool)).compile()
peeked = iterator.peek()

# %% [markdown]
# ## The trap: a peek changes the mask
#
# This iterator also works out the padding mask for you, as `is_nonpadding`. But a peek fetches a
# batch too. After it, the mask belongs to the peeked batch, and no longer to the current one.

# %%
counts, other = 0, digits(batch_size=192)
for number, batch in enumerate(other, start=1):
    if number < len(other):
        other.peek()
    counts += step(batch, other.is_nonpadding)
print(counts.sum(), "of", other.size, "samples were counted")

# %% [markdown]
# Read the mask straight after `next`, and only then look ahead. Do not peek beyond the epoch's last
# batch: the peek would use up the `StopIteration` that ends your loop.

# %%
counts, batches = 0, []
for number, batch in enumerate(iterator, start=1):
    mask = iterator.is_nonpadding
    coming = iterator.peek_async() if number < len(iterator) else None
    counts += step(batch, mask)
    batches.append(batch)
    if coming:
        coming.result()  # raises any error that the thread met
print(counts.sum(), "of", iterator.size, "samples were counted")

# %% [markdown]
# ## Check
#
# Peeking lost no batch, and the mask counted each sample once.

# %%
assert np.array_equal(peeked["images"], batches[0]["images"])
assert counts.sum() == iterator.size
