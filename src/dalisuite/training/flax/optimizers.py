"""Optax optimisers from a job's settings."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import optax

from dalisuite.training.job import Job


def build_optimizer(job: Job) -> optax.GradientTransformation:
    settings = job.settings
    steps, shares = job.learning_rate_knots()

    def rate(step: jax.Array) -> jax.Array:
        return settings.learning_rate * jnp.interp(step, jnp.array(steps), jnp.array(shares))

    if settings.optimizer == "adamw":
        return optax.adamw(rate, b1=settings.momentum, weight_decay=settings.weight_decay)
    if settings.optimizer == "muon":
        return optax.contrib.muon(
            rate,
            ns_steps=3,
            beta=settings.momentum,
            weight_decay=settings.weight_decay,
            consistent_rms=0.2,  # updates of AdamW's size, so that one learning rate suits both
            muon_weight_dimension_numbers=lambda params: jax.tree.map(_as_matrix, params),
        )
    sgd = optax.sgd(rate, settings.momentum)
    return optax.chain(optax.add_decayed_weights(settings.weight_decay), sgd)


def _as_matrix(weights: Any) -> Any:
    """Muon sees a kernel as a matrix of inputs by outputs. Vectors go to AdamW."""
    last = weights.ndim - 1
    return optax.contrib.MuonDimensionNumbers(tuple(range(last)), last) if last else None
