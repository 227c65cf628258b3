# %% [markdown]
# # 3. Every sample once
#
# An epoch should hold each sample once, in a new order. With DALI's defaults, an epoch has lost
# samples and duplicates, and nothing warns you. To see what an epoch holds, this pipeline also
# returns each record's name, which DALI keeps as the property `source_info`.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
from nvidia.dali import fn, types
from nvidia.dali.plugin.base_iterator import LastBatchPolicy
from nvidia.dali.plugin.jax import data_iterator

TRAIN = os.environ.get("TRAIN", "../../results/data/lesson-digits/train")


def digits(batch_size=192, policy=LastBatchPolicy.FILL, **reading):
    @data_iterator(
        output_map=["images", "labels", "names"], reader_name="mnist", last_batch_policy=policy
    )
    def iterator():
        files, labels = fn.readers.caffe2(path=TRAIN, name="mnist", **reading)
        images = fn.decoders.image(files, device="mixed", output_type=types.GRAY)
        return images, labels[0].gpu(), fn.get_property(files, key="source_info")

    return iterator(batch_size=batch_size, seed=0)


def names_in_epoch(iterator):
    return [name.tobytes() for batch in iterator for name in np.asarray(batch["names"])]


def distinct_in_epochs(iterator):
    return [len(set(names_in_epoch(iterator))) for _ in range(3)]


SAMPLES = digits(pad_last_batch=True).size
print(SAMPLES, "samples")

# %% [markdown]
# ## The trap: lost samples
#
# The batch size, 192, does not divide the number of samples. The reader fills the last batch with
# samples of the next epoch, which then lacks them. `LastBatchPolicy.DROP` drops that batch, and so
# loses samples too. The JAX iterator refuses the third policy, `PARTIAL`.
#
# These are the numbers of distinct samples in three epochs.

# %%
print("FILL:", distinct_in_epochs(digits(random_shuffle=True)))
print("DROP:", distinct_in_epochs(digits(random_shuffle=True, policy=LastBatchPolicy.DROP)))

# %% [markdown]
# Keep the default policy, `FILL`, and set `pad_last_batch=True`. The reader then fills the last
# batch with copies of its last sample, and each epoch starts with a new batch.

# %%
distinct = distinct_in_epochs(digits(random_shuffle=True, pad_last_batch=True))
print("padded:", distinct)

# %% [markdown]
# ## The trap: a shuffle buffer of 1,024 records
#
# `random_shuffle` draws from a window of the next 1,024 records. A sample at the end of the file
# never comes early, so data that is sorted by class arrives nearly sorted. `initial_fill` sets the
# window's size. DALI reserves 1 MB for each record in it, unless `tensor_init_bytes` says less.

# %%
place_in_file = {name: place for place, name in enumerate(names_in_epoch(digits())[:SAMPLES])}
correlations = {}
_, axes = plt.subplots(1, 2, figsize=(8, 3), sharey=True)
for axis, window in zip(axes, [1024, SAMPLES], strict=True):
    shuffled = digits(random_shuffle=True, initial_fill=window, tensor_init_bytes=1024)
    places = [place_in_file[name] for name in names_in_epoch(shuffled)[:SAMPLES]]
    correlations[window] = np.corrcoef(places, range(SAMPLES))[0, 1]
    axis.plot(places, ",")
    axis.set(title=f"initial_fill={window}", xlabel="place in the epoch")
axes[0].set_ylabel("place in the file")
plt.show()

# %% [markdown]
# ## The trap: the copies count in a score
#
# The padding makes one sample count many times. A mask that marks the real rows cures that. The
# model here gives each image the class whose mean image is nearest.

# %%
whole = next(digits(batch_size=SAMPLES))
means = np.array([whole["images"][whole["labels"] == digit].mean(0) for digit in range(10)])


def is_right(batch):
    distances = ((np.asarray(batch["images"])[:, None] - means) ** 2).sum((2, 3, 4))
    return distances.argmin(1) == np.asarray(batch["labels"])


rows = np.concatenate([is_right(batch) for batch in digits(pad_last_batch=True)])
mask = np.arange(len(rows)) < SAMPLES
score = rows.mean(where=mask)
print(f"with the copies: {rows.mean():.4f} on {len(rows)} rows")
print(f"masked:          {score:.4f} on {mask.sum()} rows")

# %% [markdown]
# ## Check
#
# Each epoch is whole, its order is unrelated to the file's, and the masked score equals that of
# one batch which holds all the data.

# %%
assert distinct == [SAMPLES] * 3
assert abs(correlations[SAMPLES]) < 0.1
assert score == is_right(whole).mean()
