"""Train a Flax model from DALI iterators."""

from functools import partial
from typing import Any

import jax

from dalisuite.in_image.jobs import stopping
from dalisuite.in_image.jobs.job import Job
from dalisuite.in_image.training.flax.checkpoints import Checkpoints
from dalisuite.in_image.training.flax.setup import set_up
from dalisuite.in_image.training.flax.steps import State
from dalisuite.in_image.training.flax.summaries import Summaries
from dalisuite.in_image.training.harness.job_iterators import layout_for
from dalisuite.in_image.training.harness.model_folder import save_model
from dalisuite.in_image.training.harness.observer import Observer
from dalisuite.in_image.training.network import Variables


def train(job: Job) -> dict[str, Any]:
    observer = Observer(job)
    layout = layout_for(jax.devices(), job.settings.parallelism)
    steps, state = set_up(job, layout)
    observer.starts_from(state)
    data = {split: observer.open(split, layout) for split in job.splits}

    checkpoints = Checkpoints(job.folder / "checkpoints", observer)
    state = steps.replicate(checkpoints.restore(or_else=state))
    summaries = Summaries(job.folder)
    batches = observer.batches("train", data["train"])

    for step in range(checkpoints.latest_step + 1, job.steps + 1):
        state, out = steps.train(state, next(batches), step)
        summaries.add("train", out)
        observer.consumed("train", step, out)

        if job.is_due(step, job.eval_interval):
            for split in job.evaluation_splits:
                for batch in observer.batches(split, data[split].epoch()):
                    out = steps.evaluate(state, batch)
                    summaries.add(split, out)
                    observer.consumed(split, step, out)
                summaries.write(split, step)
            observer.scores.evaluated(step, partial(steps.single, _weights(state)))

        if job.is_due(step, job.log_interval):
            summaries.write("train", step)
        is_out_of_time = stopping.must_stop(job, step)
        if job.is_due(step, job.checkpoint_interval) or is_out_of_time:
            checkpoints.save(step, steps.single(state))
        if is_out_of_time:
            break

    checkpoints.close()
    summaries.close()
    stopping.require_finished(job, step)
    state = steps.single(state)
    save_model(job, observer.scores.kept(_weights(state)), observer.trained_on())
    return observer.finish(state)


def _weights(state: State) -> Variables:
    return {"params": state["params"], "stats": state["stats"]}
