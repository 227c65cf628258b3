"""Train a Flax model from DALI iterators."""

from __future__ import annotations

import functools
from typing import Any

import jax
import optax
from flax import nnx

from dalisuite.loading import Preprocess, evaluation_iterator, training_iterator
from dalisuite.training.evidence import Evidence
from dalisuite.training.flax.checkpoints import Checkpoints
from dalisuite.training.flax.models import build_model
from dalisuite.training.flax.optimizers import build_optimizer
from dalisuite.training.flax.steps import State, layout_for, make_steps
from dalisuite.training.flax.summaries import Summaries
from dalisuite.training.job import Job
from dalisuite.training.meter import Meter


def train(job: Job) -> dict[str, Any]:
    settings, meter, evidence = job.settings, Meter(job), Evidence(job)

    preprocess = Preprocess(**job.preprocess)
    layout = layout_for(jax.devices(), settings.parallelism)
    how = {"preprocess": preprocess, "threads": job.threads, **layout}
    batches = training_iterator(job.splits["train"], settings.batch_size, seed=job.seed, **how)
    held_out = {
        split: evaluation_iterator(job.splits[split], settings.batch_size, **how)
        for split in job.evaluation_splits
    }
    for split, iterator in {"train": batches, **held_out}.items():
        evidence.watch(split, iterator)

    optimizer = build_optimizer(job)
    shape, classes = job.image_shape, len(job.manifest.classes)
    graph, state = initial_state(settings.model, shape, classes, optimizer, job.seed)
    model_input = functools.partial(preprocess.model_input, channels=shape[-1])
    steps = make_steps(graph, optimizer, model_input, settings.label_smoothing, layout)

    checkpoints = Checkpoints(job.folder / "checkpoints")
    if checkpoints.latest_step:
        state, position = checkpoints.restore(like=state)
        batches.set_state(position["iterator"])
        evidence.set_state(position["audit"])
    state = steps.replicate(state)

    summaries, sums = Summaries(job.folder), []
    for step in range(checkpoints.latest_step + 1, job.steps + 1):
        with meter.step(step):
            with meter.drawing():
                batch = next(batches)
            evidence.delivered("train", batch)
            state, out = steps.train(state, batch)
            meter.dispatched(out["sums"])
            evidence.consumed("train", step, out)
            sums.append(out["sums"])

        if job.is_due(step, job.log_interval):
            summaries.write("train", step, sums)
            sums = []

        if job.is_due(step, job.eval_interval):
            for split, iterator in held_out.items():
                scores = []
                for batch in iterator.epoch():
                    evidence.delivered(split, batch)
                    out = steps.evaluate(state, batch)
                    evidence.consumed(split, step, out)
                    scores.append(out["sums"])
                summaries.write(split, step, scores)

        if job.is_due(step, job.checkpoint_interval):
            position = {"iterator": batches.get_state(), "audit": evidence.get_state()}
            checkpoints.save(step, steps.single(state), position)

    checkpoints.close()
    summaries.close()
    return {**evidence.finish(steps.single(state)), **meter.summary()}


def initial_state(
    name: str,
    shape: tuple[int, ...],
    num_classes: int,
    optimizer: optax.GradientTransformation,
    seed: int,
) -> tuple[nnx.GraphDef, State]:
    # One compilation, where eager code needs one per shape. It runs once: no need to optimise.
    @functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
    def make(key: jax.Array) -> tuple[nnx.GraphDef, State]:
        model = build_model(name, shape, num_classes, nnx.Rngs(key))
        graph, params, stats = nnx.split(model, nnx.Param, nnx.BatchStat)
        params, stats = nnx.to_pure_dict(params), nnx.to_pure_dict(stats)
        return graph, {"params": params, "stats": stats, "optimizer": optimizer.init(params)}

    return jax.device_get(make(jax.random.key(seed)))
