# %% [markdown]
# # 9. Your own source
#
# When no reader fits your data, `fn.external_source` calls a Python function for it. With
# `batch=False`, the function gets a `SampleInfo`, returns one sample, and raises `StopIteration`
# to end the epoch. There is no reader, so the decorator takes no `reader_name`.
#
# Compute the sample from `epoch_idx` and `idx_in_epoch` alone, and keep no counter. DALI calls the
# function ahead of your loop, so a counter would be ahead too. Here the data is an array of 103
# images, each as bright as its number.

# %%
import functools
import math

import numpy as np
from nvidia.dali import fn
from nvidia.dali.plugin.jax import data_iterator

SAMPLES, BATCH = 103, 16
IMAGES = np.arange(SAMPLES, dtype=np.uint8).reshape(-1, 1, 1, 1) * np.ones((8, 8, 1), np.uint8)


@functools.lru_cache(maxsize=2)
def order(epoch):
    return np.random.default_rng([0, epoch]).permutation(SAMPLES)


@data_iterator(output_map=["images", "mask"], auto_reset=True)
def from_source(source):
    images, mask = fn.external_source(source, num_outputs=2, batch=False, layout=["HWC", ""])
    return fn.resize(images.gpu(), size=[16, 16]), mask.gpu()


def numbers_in_epoch(iterator):
    return [int(n) for batch in iterator for n in batch["images"][batch["mask"], 0, 0, 0]]


# %% [markdown]
# ## The trap: the last samples vanish
#
# The obvious way is to stop after the last sample. But that happens in the middle of a batch, and
# DALI throws the unfinished batch away.


# %%
def stopping(info):
    if info.idx_in_epoch >= SAMPLES:
        raise StopIteration
    return IMAGES[order(info.epoch_idx)[info.idx_in_epoch]], np.array(True)


print(len(numbers_in_epoch(from_source(stopping, batch_size=BATCH))), "of", SAMPLES)

# %% [markdown]
# Stop after the last *batch*, which `info.iteration` counts. Fill that batch with any samples, and
# mark them in the mask.


# %%
def padding(info):
    if info.iteration >= math.ceil(SAMPLES / BATCH):
        raise StopIteration
    number = order(info.epoch_idx)[info.idx_in_epoch % SAMPLES]
    return IMAGES[number], np.array(info.idx_in_epoch < SAMPLES)


iterator = from_source(padding, batch_size=BATCH)
first, second = numbers_in_epoch(iterator), numbers_in_epoch(iterator)
print(len(first), "of", SAMPLES)
print("epoch 0 starts with", first[:8])
print("epoch 1 starts with", second[:8])

# %% [markdown]
# ## Check
#
# Each epoch holds every sample once, in an order of its own.

# %%
assert sorted(first) == sorted(second) == list(range(SAMPLES))
assert first != second
