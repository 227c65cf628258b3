import time

import jax.numpy as jnp
import packed

from dalisuite.in_image.jobs.job import Job
from dalisuite.in_image.training.harness.meter import Meter


def test_throughput_counts_the_time_between_steps_but_no_compiling_or_pause(tmp_path, monkeypatch):
    packed.numbered(tmp_path, 50, "raw")
    settings = {"batch_size": 2, "epochs": 4, "eval_every": 1}
    job = Job("timed", 0, settings, "cpu", tmp_path, {"train": tmp_path}, {}, {}, {}, 2, 500)
    meter, now, result = Meter(job), 1.0, jnp.zeros(())
    monkeypatch.setattr(time, "perf_counter", lambda: now)

    paused = True
    for step in range(1, job.steps + 1):
        now += 1000 if paused else 3  # evaluating or saving, or else the loop's own wait
        with meter.drawing():
            now += 1000 if step == 1 else 4 if paused else 1
        meter.dispatched(step, result)
        paused = step == 1 or step % 10 == 0 or step % 25 == 0
    assert meter.summary()["timing"]["images_per_s"] == 2 / 4
