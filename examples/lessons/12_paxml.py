# %% [markdown]
# # 12. Paxml
#
# Paxml owns the training loop. You write a module with a registered experiment, and start
# `python -m paxml.main --exp MODULE.CLASS`. The script `12_paxml.py` is such a module, and its last
# cells start Paxml on it. So if you run this lesson as a notebook, keep the script beside it.
#
# Paxml needs older versions of JAX and DALI than the other lessons. dalisuite's `paxml` image has
# them.

# %%
import os
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # or TensorFlow warns that it has no CUDA

import numpy as np
import optax
import tensorflow as tf
from nvidia.dali import fn, types
from nvidia.dali.plugin.jax import data_iterator
from paxml import base_experiment, experiment_registry, tasks_lib
from praxis import base_input, base_model, layers, optimizers, schedules
from praxis.pax_fiddle import Config
from praxis.py_utils import NestedMap

TRAIN = os.environ.get("TRAIN", "../../results/data/lesson-digits/train")
TEST = os.environ.get("TEST", "../../results/data/lesson-digits/test")


@data_iterator(output_map=["images", "labels"], reader_name="mnist", auto_reset=True)
def digits(path, is_training):
    files, labels = fn.readers.caffe2(
        path=path, name="mnist", random_shuffle=is_training, pad_last_batch=True
    )
    images = fn.decoders.image(files, device="mixed", output_type=types.GRAY)
    return fn.reshape(images / 255.0, shape=[28 * 28]), labels[0].gpu()


# %% [markdown]
# ## The input
#
# Paxml calls `get_next`. A training input never ends. A test input raises `StopIteration` at the
# end of its data, and is then reset.


# %%
class Digits(base_input.BaseInput):
    path: str = ""

    def __post_init__(self):
        super().__post_init__()
        self.reset()

    def reset(self):
        super().reset()
        self.batches = self.masked(digits(self.path, self.is_training, batch_size=200, seed=0))

    def masked(self, iterator):
        while True:
            for step, batch in enumerate(iterator):
                mask = step * 200 + np.arange(200) < iterator.size
                yield NestedMap(**batch, mask=mask.astype(np.float32))
            if not self.is_training:
                return

    def get_next(self):
        return next(self.batches)


# %% [markdown]
# ## The model
#
# A metric is a value and a weight. Paxml averages batches by that weight, so it must be the number
# of real samples.


# %%
class Classifier(base_model.BaseModel):
    def setup(self):
        self.create_child("head", Config(layers.Linear, input_dims=28 * 28, output_dims=10))

    def compute_predictions(self, batch):
        return self.head(batch.images)

    def compute_loss(self, logits, batch):
        def weighted(values):
            return (values * batch.mask).sum() / batch.mask.sum().clip(1), batch.mask.sum()

        losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels)
        accuracy = weighted(logits.argmax(-1) == batch.labels)
        return NestedMap(loss=weighted(losses), accuracy=accuracy), NestedMap()


# %% [markdown]
# ## The trap: Paxml scores one batch
#
# It reports that batch's accuracy as the test accuracy, unless the input sets
# `eval_loop_num_batches=-1`. `reset_for_eval` alone is not enough. This experiment has one test
# input of each kind.


# %%
@experiment_registry.register
class Experiment(base_experiment.BaseExperiment):
    def datasets(self):
        test = {"path": TEST, "batch_size": 200, "reset_for_eval": True}
        return [
            Config(Digits, path=TRAIN, batch_size=200, is_training=True),
            Config(Digits, name="default", **test),
            Config(Digits, name="whole", eval_loop_num_batches=-1, **test),
        ]

    def task(self):
        task = Config(tasks_lib.SingleTask, name="digits", model=Config(Classifier, name="model"))
        task.train.num_train_steps = task.train.eval_interval_steps = 50
        task.train.eval_skip_train = True
        task.train.learner.loss_name = "loss"
        task.train.learner.optimizer = Config(
            optimizers.Sgd, learning_rate=0.1, momentum=0.9, lr_schedule=Config(schedules.Constant)
        )
        return task


# %% [markdown]
# ## Starting it
#
# Give Paxml an empty log folder. From a used one it resumes, and from a finished one it trains
# nothing and exits with 0. The scores are in its TensorBoard logs.


# %%
def last_value(folder, tag):
    events = tf.compat.v1.train.summary_iterator(str(next(folder.glob("events*"))))
    values = [value for event in events for value in event.summary.value if value.tag == tag]
    return float(tf.make_ndarray(values[-1].tensor))


if __name__ == "__main__":  # and not when Paxml imports this file
    with tempfile.TemporaryDirectory() as logs:
        flags = ["--exp=12_paxml.Experiment", f"--job_log_dir={logs}", "--eval_on_test"]
        done = subprocess.run([sys.executable, "-m", "paxml.main", *flags], capture_output=True)
        assert done.returncode == 0, done.stderr.decode()[-3000:]
        for name in ("default", "whole"):
            folder = Path(logs, "summaries", f"eval_test_{name}")
            accuracy = last_value(folder, "Metrics/accuracy")
            scored = last_value(folder, "Metrics/accuracy-weight")
            print(f"{name}: accuracy {accuracy:.4f} on {scored:.0f} images")

# %% [markdown]
# ## Check
#
# The model learned, and the second input scored all 5,003 test images.

# %%
if __name__ == "__main__":
    assert accuracy > 0.8 and scored == 5003
