# %% [markdown]
# # 1. A first iterator
#
# DALI reads and decodes images in background threads, and on the GPU, while your model trains. You
# describe that work in a function. The decorator `data_iterator` turns the function into one that
# returns an iterator of JAX arrays.
#
# The data is a part of MNIST, stored as PNG files in a Caffe2 LMDB.

# %%
import os

import matplotlib.pyplot as plt
from nvidia.dali import fn, types
from nvidia.dali.plugin.jax import data_iterator

TRAIN = os.environ.get("TRAIN", "../../results/data/lesson-digits/train")


@data_iterator(output_map=["images", "labels"], reader_name="mnist")
def digits(path):
    files, labels = fn.readers.caffe2(path=path, name="mnist")
    images = fn.decoders.image(files, device="mixed", output_type=types.GRAY)
    return images, labels.gpu()


batch = next(digits(TRAIN, batch_size=8))
for name, array in batch.items():
    print(name, array.shape, array.dtype, array.device)

# %% [markdown]
# - The function runs once, to build a graph that DALI calls a *pipeline*. `files` and `images`
#   are nodes of that graph, and hold no data.
# - `output_map` names the function's results. A batch is a dict with those keys.
# - `reader_name` names the reader whose number of samples is the length of an epoch.
# - A `mixed` decoder takes files from the CPU, and leaves pixels on the GPU. `.gpu()` moves
#   anything else there.
# - Without `output_type`, even grey images come out with three channels.
# - `digits` has no parameter `batch_size`. The decorator takes that one for itself, as it does
#   `seed`, `num_threads` and `device_id`.

# %%
_, axes = plt.subplots(1, 8, figsize=(8, 1.3))
for axis, image, label in zip(axes, batch["images"], batch["labels"], strict=True):
    axis.imshow(image, cmap="gray_r")
    axis.set(title=int(label[0]), xticks=[], yticks=[])
plt.show()

# %% [markdown]
# ## With no GPU
#
# On a machine with no GPU, DALI refuses the pipeline above. The lessons still run there under
# dalisuite or `daliaudit run`, whose *stand-in* moves GPU operators to the CPU. To do without the
# stand-in, decode on `cpu`, leave out `.gpu()`, and pass `device_id=None`.


# %%
@data_iterator(output_map=["images", "labels"], reader_name="mnist")
def digits_on_cpu(path):
    files, labels = fn.readers.caffe2(path=path, name="mnist")
    return fn.decoders.image(files, device="cpu", output_type=types.GRAY), labels


on_cpu = next(digits_on_cpu(TRAIN, batch_size=8, device_id=None))

# %% [markdown]
# ## Check
#
# Every lesson ends by asserting what it taught. Here, both iterators deliver the same grey digits.

# %%
assert batch["images"].shape == (8, 28, 28, 1)
assert batch["images"].tolist() == on_cpu["images"].tolist()
assert batch["labels"].tolist() == on_cpu["labels"].tolist()
