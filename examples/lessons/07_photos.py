# %% [markdown]
# # 7. Photos
#
# `fn.readers.file` reads a folder that has a subfolder for each class, and numbers the classes in
# the order of their names. This lesson first draws such a folder, with JPEGs of many sizes.

# %%
import random
import tempfile
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np
from nvidia.dali import fn
from nvidia.dali.plugin.jax import data_iterator
from PIL import Image, ImageDraw

jax.config.update("jax_num_cpu_devices", 2)  # for a machine with no GPU
folder = tempfile.TemporaryDirectory()
random.seed(0)
for name, corners in {"disc": 60, "square": 4, "triangle": 3}.items():
    Path(folder.name, name).mkdir()
    for number in range(16):
        width, height = random.randint(260, 500), random.randint(260, 500)
        photo = Image.new("RGB", (width, height), "skyblue")
        pen = ImageDraw.Draw(photo)
        pen.rectangle((0, 0.6 * height, width, height), "seagreen")
        pen.regular_polygon((width / 2, height / 2, 90), corners, fill="orangered")
        photo.save(Path(folder.name, name, f"{number}.jpg"))

# %% [markdown]
# ## The crops of ImageNet
#
# A batch must have one shape. Training takes a random part of each photo, resizes it to 224 pixels
# and mirrors half of them. Testing resizes the shorter side to 256, and keeps the centre.
#
# - The files are listed class by class, and `random_shuffle` mixes only neighbours, so its batches
#   would hold one class. `shuffle_after_epoch` shuffles the whole list, before the first epoch too.
# - `crop_mirror_normalize` takes its mean and deviation on the scale of 0 to 255. It puts the
#   channels first unless you ask for `HWC`, which Flax expects.

# %%
MEAN, STD = 255 * np.array([0.485, 0.456, 0.406]), 255 * np.array([0.229, 0.224, 0.225])


@data_iterator(output_map=["images", "labels"], reader_name="photos", auto_reset=True)
def photos(root, is_training, augment=None):
    files, labels = fn.readers.file(
        file_root=root, name="photos", shuffle_after_epoch=is_training, pad_last_batch=True
    )
    images = fn.decoders.image(files, device="mixed")
    if is_training:
        images = augment(fn.random_resized_crop(images, size=224, random_area=[0.08, 1.0]))
        mirror = fn.random.coin_flip()
    else:
        images, mirror = fn.resize(images, resize_shorter=256), 0
    images = fn.crop_mirror_normalize(
        images, crop=[224, 224], mirror=mirror, mean=list(MEAN), std=list(STD), output_layout="HWC"
    )
    return images, labels[0].gpu()


def show(batch):
    """Draw the first images, and return how many of the batch are grey."""
    pixels = np.asarray(batch["images"]) * STD + MEAN
    _, axes = plt.subplots(1, 8, figsize=(8, 1.3), subplot_kw={"xticks": [], "yticks": []})
    for axis, image, label in zip(axes, pixels, batch["labels"], strict=False):
        axis.imshow(image.clip(0, 255).astype(np.uint8))
        axis.set_title(int(label))
    plt.show()
    grey = int((np.ptp(pixels, axis=3).max((1, 2)) < 3).sum())
    print(f"{grey} of {len(pixels)} are grey")
    return grey


centres = next(photos(folder.name, is_training=False, batch_size=24))
grey_in_testing = show(centres)

# %% [markdown]
# ## The trap: Python's random numbers are drawn once
#
# Suppose that half of the training images should lose their colour. The function runs only while
# DALI builds the graph, so an `if` on Python's `random` decides once for all images of all epochs.


# %%
def grey_by_python(images):
    if random.random() < 0.5:
        images = fn.saturation(images, saturation=0.0)
    return images


grey = show(next(photos(folder.name, True, grey_by_python, batch_size=24, seed=0)))

# %% [markdown]
# Draw the number with `fn.random`, and pass `enable_conditionals=True`. DALI then turns the `if`
# into a branch of the graph, which each image takes or skips by itself.


# %%
def grey_by_dali(images):
    if fn.random.coin_flip(probability=0.5):
        images = fn.saturation(images, saturation=0.0)
    return images


batch = next(
    photos(folder.name, True, grey_by_dali, batch_size=24, seed=0, enable_conditionals=True)
)
grey = show(batch)

# %% [markdown]
# ## On several devices
#
# Shard and mask as in [lesson 4](04_several_devices.py). Two things differ:
#
# - DALI refuses `stick_to_shard=True` beside `shuffle_after_epoch`, so set it only for testing.
#   In training, a device gets new photos in each epoch. Their number stays, so the mask still fits.
# - A photo's name is its path below `file_root`. Names differ in length, so pad them. An output
#   whose samples differ in shape ends in the error `Assert on "IsDenseTensor()" failed`.

# %%
DEVICES, ROWS, SAMPLES = jax.device_count(), 5, len(list(Path(folder.name).glob("*/*.jpg")))
sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "batch"), jax.P("batch"))


@data_iterator(output_map=["images", "names"], reader_name="photos", sharding=sharding)
def sharded_photos(is_training, shard_id, num_shards):
    files, _ = fn.readers.file(
        file_root=folder.name,
        name="photos",
        shard_id=shard_id,
        num_shards=num_shards,
        shuffle_after_epoch=is_training,
        stick_to_shard=not is_training,
        pad_last_batch=True,
    )
    images = fn.random_resized_crop(fn.decoders.image(files, device="mixed"), size=64)
    return images, fn.pad(fn.get_property(files, key="source_info"), shape=[256]).gpu()


names, shard_sizes = [], np.diff(SAMPLES * np.arange(DEVICES + 1) // DEVICES)
for step, rows in enumerate(sharded_photos(is_training=True, batch_size=DEVICES * ROWS)):
    mask = (step * ROWS + np.arange(ROWS) < shard_sizes[:, None]).ravel()
    names += [name.tobytes().rstrip(b"\0").decode() for name in np.asarray(rows["names"])[mask]]
print(len(set(names)), "of", SAMPLES, "photos, such as", names[0])

# %% [markdown]
# ## Check

# %%
assert batch["images"].shape == centres["images"].shape == (24, 224, 224, 3)
assert set(batch["labels"].tolist()) == {0, 1, 2}
assert 0 < grey < 24 and grey_in_testing == 0
assert len(names) == len(set(names)) == SAMPLES
