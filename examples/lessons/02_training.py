# %% [markdown]
# # 2. Training a Flax model
#
# One function can describe both the training and the test pipeline. Its arguments are plain Python
# values, so `if is_training` decides what goes into the graph. Training gets shuffled samples, and
# one-hot labels for the loss. Testing gets the stored order, and class numbers.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
import optax
from flax import nnx
from nvidia.dali import fn, types
from nvidia.dali.plugin.jax import data_iterator

TRAIN = os.environ.get("TRAIN", "../../results/data/lesson-digits/train")
TEST = os.environ.get("TEST", "../../results/data/lesson-digits/test")


@data_iterator(output_map=["images", "labels"], reader_name="mnist", auto_reset=True)
def digits(path, is_training):
    files, labels = fn.readers.caffe2(
        path=path, name="mnist", random_shuffle=is_training, pad_last_batch=True
    )
    images = fn.decoders.image(files, device="mixed", output_type=types.GRAY)
    if is_training:
        labels = fn.one_hot(labels, num_classes=10)
    return images / 255.0, labels.gpu()


training = digits(TRAIN, is_training=True, batch_size=100, seed=0)
testing = digits(TEST, is_training=False, batch_size=100)
print(len(training), "steps in an epoch")

# %% [markdown]
# A `for` loop over an iterator is one epoch, and a new loop starts the next epoch. Code that calls
# `next` instead needs `auto_reset=True` to get past the end of an epoch.
# `pad_last_batch` keeps the epochs apart, as [lesson 3](03_every_sample_once.py) explains.
#
# ## The model and the loop
#
# A batch is a dict of JAX arrays, so it goes straight into a jitted step.

# %%
rngs = nnx.Rngs(0)
model = nnx.Sequential(
    lambda images: images.reshape(len(images), -1),
    nnx.Linear(28 * 28, 128, rngs=rngs),
    nnx.relu,
    nnx.Linear(128, 10, rngs=rngs),
)
optimizer = nnx.Optimizer(model, optax.sgd(0.1, momentum=0.9), wrt=nnx.Param)


@nnx.jit
def train_step(model, optimizer, batch):
    def loss_of(model):
        return optax.softmax_cross_entropy(model(batch["images"]), batch["labels"]).mean()

    loss, gradients = nnx.value_and_grad(loss_of)(model)
    optimizer.update(model, gradients)
    return loss


losses = [train_step(model, optimizer, batch) for _ in range(3) for batch in training]

_, axis = plt.subplots(figsize=(6, 2.5))
axis.plot(losses)
axis.set(xlabel="step", ylabel="loss")
plt.show()

# %% [markdown]
# ## The trap: labels come as a column
#
# DALI gives each label as an array of one number, so `n` labels have the shape `(n, 1)`. Comparing
# them with `n` guesses raises no error. It compares every label with every guess, and a good model
# seems to have learned nothing.
#
# DALI fills the last batch with copies of a sample. The slice `[: testing.size]` cuts those off.

# %%
pairs = [(model(batch["images"]).argmax(-1), batch["labels"]) for batch in testing]
guesses, labels = (np.concatenate(part)[: testing.size] for part in zip(*pairs, strict=True))
print(f"as a column: {(guesses == labels).mean():.4f}")

# %% [markdown]
# Take the column's only entry with `[:, 0]`.

# %%
accuracy = (guesses == labels[:, 0]).mean()
print(f"test accuracy: {accuracy:.4f}")

# %% [markdown]
# ## Check

# %%
assert accuracy > 0.85
