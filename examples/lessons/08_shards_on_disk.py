# %% [markdown]
# # 8. Shards on disk
#
# A network file system is slow with millions of small files, so large data sets come as a few
# big ones. DALI reads the two common kinds, WebDataset and TFRecord. Each file gets an *index* of
# where its samples start, which lets DALI count them and share them evenly among devices, however
# many files there are. DALI installs the two tools that write indexes.
#
# This lesson makes 120 small images. Each has its number as its label and as its brightness.

# %%
import io
import shutil
import subprocess
import sys
import tarfile
import tempfile

import numpy as np
from nvidia.dali import fn, tfrecord, types
from nvidia.dali.plugin.jax import data_iterator
from PIL import Image
from tensorboard.summary.writer.record_writer import RecordWriter

folder = tempfile.TemporaryDirectory()
SHARDS = {f"{folder.name}/a": range(50), f"{folder.name}/b": range(50, 120)}


def png(number):
    Image.new("L", (8, 8), number).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def write_index(tool, file):
    command = [sys.executable, shutil.which(tool), file, f"{file}.idx"]
    subprocess.run(command, check=True, capture_output=True)


def epoch(read):
    """The brightness and the label of every sample that a reader delivers."""

    @data_iterator(output_map=["images", "labels"], reader_name="shards")
    def samples():
        files, labels = read(name="shards", pad_last_batch=True)
        return fn.decoders.image(files, device="mixed"), labels.gpu()

    batches = list(samples(batch_size=10))
    images, labels = (np.concatenate([b[key] for b in batches]) for key in ("images", "labels"))
    return images[:, 0, 0, 0].tolist(), labels.tolist()


# %% [markdown]
# ## WebDataset
#
# A shard is a plain tar. Files with the same stem, such as `7.png` and `7.cls`, form a sample, and
# `ext` chooses which of them to read.
# Set `missing_component_behavior="error"`, or a missing part comes back empty.

# %%
for shard, numbers in SHARDS.items():
    with tarfile.open(f"{shard}.tar", "w") as tar:
        for number in numbers:
            for ending, content in {"png": png(number), "cls": str(number).encode()}.items():
                member = tarfile.TarInfo(f"{number}.{ending}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    write_index("wds2idx", f"{shard}.tar")


def read_tars(**reading):
    files, text = fn.readers.webdataset(
        paths=[f"{shard}.tar" for shard in SHARDS],
        index_paths=[f"{shard}.tar.idx" for shard in SHARDS],
        ext=["png", "cls"],
        missing_component_behavior="error",
        **reading,
    )
    return files, text


# %% [markdown]
# ## The trap: a `.cls` label is text
#
# The reader hands over each part's bytes. So the label 0 arrives as 48, the code of its character.


# %%
def read_first_bytes(**reading):
    files, text = read_tars(**reading)
    return files, text[0]


print(epoch(read_first_bytes)[1][:12])

# %% [markdown]
# Turn the characters into a number. This takes up to four digits, with no line break after them.


# %%
def read_numbers(**reading):
    files, text = read_tars(**reading)
    digits = fn.pad(fn.cast(text[::-1], dtype=types.INT32) - ord("0"), shape=[4])
    return files, fn.reductions.sum(digits * np.int32([1, 10, 100, 1000]), dtype=types.INT32)


from_tars = epoch(read_numbers)
print(from_tars[1][:12])

# %% [markdown]
# ## TFRecord
#
# A record is a `tf.train.Example`, and `features` names the entries to read. TensorFlow usually
# writes these files. DALI does not need it, so `field` and `example` encode the messages by hand.


# %%
def field(number, content):
    size = [len(content)] if len(content) < 128 else [len(content) % 128 + 128, len(content) // 128]
    return bytes([number * 8 + 2, *size]) + content


def example(number):
    features = {b"image": field(1, field(1, png(number))), b"label": field(3, bytes([8, number]))}
    return field(1, b"".join(field(1, field(1, k) + field(2, v)) for k, v in features.items()))


for shard, numbers in SHARDS.items():
    with open(f"{shard}.tfrecord", "wb") as file:
        for number in numbers:
            RecordWriter(file).write(example(number))
    write_index("tfrecord2idx", f"{shard}.tfrecord")


def read_records(**reading):
    record = fn.readers.tfrecord(
        path=[f"{shard}.tfrecord" for shard in SHARDS],
        index_path=[f"{shard}.tfrecord.idx" for shard in SHARDS],
        features={
            "image": tfrecord.FixedLenFeature([], tfrecord.string, ""),
            "label": tfrecord.FixedLenFeature([], tfrecord.int64, -1),
        },
        **reading,
    )
    return record["image"], fn.cast(record["label"], dtype=types.INT32)


from_records = epoch(read_records)
print(from_records[1][:12])

# %% [markdown]
# ## Check
#
# Both readers deliver all 120 images, each with its own label.

# %%
assert from_tars == from_records == (list(range(120)), list(range(120)))
