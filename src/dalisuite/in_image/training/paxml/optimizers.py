"""Praxis optimisers from a job's settings."""

import jax
import jax.numpy as jnp
import optax
from praxis import optimizers, pax_fiddle, schedules

from dalisuite.formats.experiments import Experiment
from dalisuite.in_image.jobs.job import Job


def optimizer_for(job: Job) -> pax_fiddle.Config:
    optimizer = OPTIMIZERS[job.settings.optimizer](job.settings)
    optimizer.learning_rate = job.settings.learning_rate
    optimizer.lr_schedule = pax_fiddle.Config(Interpolated, knots=job.learning_rate_knots())
    return optimizer


def adamw(settings: Experiment) -> pax_fiddle.Config:
    beta, decay = settings.momentum, settings.weight_decay
    return pax_fiddle.Config(
        optimizers.Adam, beta1=beta, decoupled_weight_decay=decay, sharded_adam=False
    )


def sgd(settings: Experiment) -> pax_fiddle.Config:
    decay = settings.weight_decay
    return pax_fiddle.Config(
        optimizers.Sgd, momentum=settings.momentum, l2_regularizer_weight=decay
    )


def muon(settings: Experiment) -> pax_fiddle.Config:
    decay = settings.weight_decay
    return pax_fiddle.Config(Muon, momentum=settings.momentum, decoupled_weight_decay=decay)


OPTIMIZERS = {"adamw": adamw, "sgd": sgd, "muon": muon}


class Interpolated(schedules.BaseSchedule):
    knots: tuple[list[float], list[float]] = ([0], [1])

    def value_at(self, step: jax.Array) -> jax.Array:
        return jnp.interp(step, *map(jnp.array, self.knots))


class Muon(optimizers.BaseOptimizer):
    """Muon for kernels and Adam for vectors, as with Flax. Paxml's Optax has no Muon."""

    momentum: float = 0.9

    def _get_raw_grad_transformation(self, lr: optax.Schedule) -> optax.GradientTransformation:
        for_kernels = optax.chain(
            optax.trace(self.momentum, nesterov=True),
            optax.stateless_with_tree_map(lambda update, _: orthogonalise(update)),
        )
        directions = optax.multi_transform(
            {"kernel": for_kernels, "vector": optax.scale_by_adam(nesterov=True)},
            lambda params: jax.tree.map(lambda x: "kernel" if x.ndim > 1 else "vector", params),
        )
        return optax.chain(directions, optax.scale_by_learning_rate(lr))


def orthogonalise(kernel: jax.Array) -> jax.Array:
    """Bring the singular values of inputs by outputs together, in three Newton-Schulz steps."""
    x = kernel.reshape(-1, kernel.shape[-1])
    is_tall = x.shape[0] > x.shape[1]
    x = x.T if is_tall else x  # so that the Gram matrix is the small one
    x /= jnp.linalg.norm(x) + 1e-8
    for _ in range(3):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x  # Jordan et al., 2024
    x *= 0.2 * x.shape[1] ** 0.5  # updates of Adam's size, so that one learning rate suits both
    return (x.T if is_tall else x).reshape(kernel.shape)
