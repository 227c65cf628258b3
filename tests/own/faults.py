"""Models that break the job around them. An experiment names one as `model: faults.py:NAME`."""

import dataclasses
import os
import signal
from pathlib import Path

import jax.numpy as jnp

from dalisuite.in_image.jobs.job import Job
from dalisuite.in_image.training.flax.models import MLP
from dalisuite.loading import BatchIterator

draw = BatchIterator.__next__


def breaking(fault):
    def model(**arguments):
        fault()
        return MLP(**arguments)

    return model


def _changing(change):
    BatchIterator.__next__ = lambda self: change(self, draw(self))


@breaking
def shifted_labels():
    _changing(lambda _, batch: dataclasses.replace(batch, labels=jnp.roll(batch.labels, 1, 0)))


@breaking
def one_shard():
    def twice(array):
        return array.at[1].set(array[0])

    def first_shard_twice(_, batch):
        names = ("images", "labels", "ids", "mask")
        return dataclasses.replace(batch, **{name: twice(getattr(batch, name)) for name in names})

    _changing(first_shard_twice)


@breaking
def no_normalising():
    def unscaled(iterator, batch):
        return dataclasses.replace(
            batch, images=batch.images * (1 if iterator.is_training else 255)
        )

    _changing(unscaled)


@breaking
def one_batch():
    BatchIterator.epoch = lambda self: self.reset() or iter([next(self)])


@breaking
def stopped_early():
    Job.steps = property(lambda job: job.steps_per_epoch)


@breaking
def killed():
    _changing(lambda *_: os.kill(os.getpid(), signal.SIGKILL))


@breaking
def crashing():
    def crash_when_told(_, batch):
        if Path("crash-now").exists():
            raise RuntimeError("told to crash")
        return batch

    _changing(crash_when_told)
