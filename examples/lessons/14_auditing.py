# %% [markdown]
# # 14. Auditing a loader
#
# A loader that loses samples raises no error, and may do so only on several GPUs, or only from the
# second epoch on. [daliaudit](../../audit/README.md) counts what DALI really delivers, and needs no
# GPU for that. Here is a validation loader for any number of ranks, which looks right.

# %%
import functools
import os

from nvidia.dali import fn, types
from nvidia.dali.plugin.jax import data_iterator

import daliaudit

TEST = os.environ.get("TEST", "../../results/data/lesson-digits/test")


def validation(rank, ranks, **reading):
    @data_iterator(output_map=["images", "labels"], reader_name="mnist")
    def digits():
        files, labels = fn.readers.caffe2(
            path=TEST, name="mnist", shard_id=rank, num_shards=ranks, **reading
        )
        images = fn.decoders.image(files, device="mixed", output_type=types.GRAY)
        return fn.crop_mirror_normalize(images, mean=33.0, std=79.0), labels.gpu()

    return digits(batch_size=100, num_threads=1)


# %% [markdown]
# `daliaudit.check` makes the loader for each rank, draws three epochs from each, and judges them
# together. It raises an `AssertionError` on a fault, so it can stand in a test as it is.


# %%
def audit(loader):
    try:
        findings = daliaudit.check(loader, ranks=8, epochs=3, training=False)
    except AssertionError as error:
        print(error)
        return "fault"
    for finding in findings:
        print(f"{finding.level.value}[{finding.kind}] {finding.message}")
    return "sound"


as_written = audit(validation)

# %% [markdown]
# No shard is a whole number of batches. Each reader fills its last batch from the next shard, and
# begins the next epoch where it stopped. So later epochs miss some images and score others twice.
#
# With `pad_last_batch=True`, a reader fills that batch with copies and stays in step. What is left
# is a warning: the score must leave the copies out, as in [lesson 4](04_several_devices.py).

# %%
padded = audit(functools.partial(validation, pad_last_batch=True))

# %% [markdown]
# `daliaudit run python train.py` does the same for a whole program, with no line changed. It then
# also holds training against evaluation, and finds leaks and differences in preprocessing.
#
# ## Check

# %%
assert as_written == "fault"
assert padded == "sound"
