# %% [markdown]
# # 13. Dynamic mode
#
# In dynamic mode there is no graph and no decorator. You call an operator on a batch, and get a
# batch back, so `print`, `if` and a debugger work as anywhere in Python. DALI calls this mode
# experimental, and it has no iterator for JAX. Its tensors reach JAX through DLPack.
#
# The stand-in for a GPU does not cover this mode, so the lesson chooses its device itself.

# %%
import os

import jax
import numpy as np
import nvidia.dali.experimental.dynamic as ndd
from nvidia.dali import types

TRAIN = os.environ.get("TRAIN", "../../results/data/lesson-digits/train")
DEVICE = "gpu" if jax.default_backend() == "gpu" else "cpu"


def to_jax(batch):
    """A DALI batch is a list of samples. `as_tensor` joins them, if they have one shape."""
    return jax.dlpack.from_dlpack(ndd.as_tensor(batch, device=DEVICE))


def epoch(reader):
    for files, labels in reader.next_epoch(batch_size=192):
        images = ndd.decoders.image(files, device=DEVICE, output_type=types.GRAY)
        yield {"images": to_jax(images / 255.0), "labels": to_jax(labels)[:, 0]}


batch = next(epoch(ndd.readers.Caffe2(path=TRAIN)))
for name, array in batch.items():
    print(name, array.shape, array.dtype, array.device)

# %% [markdown]
# ## The trap: epochs still run into each other
#
# `next_epoch` yields whole batches until it has passed the number of samples. As in
# [lesson 3](03_every_sample_once.py), the reader fills the last one from the next epoch. To show
# it, the code counts how often each digit comes in two epochs. The two rows should be equal.


# %%
def counts_in_two_epochs(reader):
    epochs = [np.concatenate([batch["labels"] for batch in epoch(reader)]) for _ in range(2)]
    samples = reader.get_metadata(batch_size=192)["epoch_size"]
    counts = [np.bincount(labels[:samples]).tolist() for labels in epochs]
    print(*counts, sep="\n")
    return counts


first, second = counts_in_two_epochs(ndd.readers.Caffe2(path=TRAIN, random_shuffle=True, seed=0))

# %% [markdown]
# The cure is the same too: `pad_last_batch=True`.

# %%
reader = ndd.readers.Caffe2(path=TRAIN, random_shuffle=True, seed=0, pad_last_batch=True)
first, second = counts_in_two_epochs(reader)

# %% [markdown]
# ## Check

# %%
assert isinstance(batch["images"], jax.Array) and batch["images"].shape == (192, 28, 28, 1)
assert first == second
