"""Optax optimisers from a job's settings."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from dalisuite.formats.experiments import Experiment
from dalisuite.in_image.jobs.job import Job


def build_optimizer(job: Job) -> optax.GradientTransformation:
    steps, shares = job.learning_rate_knots()

    def rate(step: jax.Array) -> jax.Array:
        return job.settings.learning_rate * jnp.interp(step, jnp.array(steps), jnp.array(shares))

    return OPTIMIZERS[job.settings.optimizer](rate, job.settings)


def adamw(rate: optax.Schedule, settings: Experiment) -> optax.GradientTransformation:
    return optax.adamw(rate, b1=settings.momentum, weight_decay=settings.weight_decay)


def sgd(rate: optax.Schedule, settings: Experiment) -> optax.GradientTransformation:
    decay = optax.add_decayed_weights(settings.weight_decay)
    return optax.chain(decay, optax.sgd(rate, settings.momentum))


def muon(rate: optax.Schedule, settings: Experiment) -> optax.GradientTransformation:
    return optax.contrib.muon(
        rate,
        ns_steps=3,
        beta=settings.momentum,
        weight_decay=settings.weight_decay,
        consistent_rms=0.2,  # updates of AdamW's size, so that one learning rate suits both
        muon_weight_dimension_numbers=lambda params: jax.tree.map(_as_matrix, params),
    )


OPTIMIZERS = {"adamw": adamw, "sgd": sgd, "muon": muon}


def _as_matrix(weights: Any) -> Any:
    """Muon sees a kernel as a matrix of inputs by outputs. Vectors go to AdamW."""
    last = weights.ndim - 1
    return optax.contrib.MuonDimensionNumbers(tuple(range(last)), last) if last > 0 else None
