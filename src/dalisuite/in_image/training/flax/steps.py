"""The training and evaluation steps, under `jax.jit` or `jax.pmap`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import optax
from jax.sharding import NamedSharding, PartitionSpec

from dalisuite.in_image.training.harness.job_iterators import arrays_of
from dalisuite.in_image.training.loss import Arrays, totals
from dalisuite.in_image.training.network import Network
from dalisuite.in_image.training.precision import arithmetic
from dalisuite.loading import Batch
from dalisuite.loading.sharding import over, to_host

State = dict[str, Any]


@dataclass(frozen=True)
class Steps:
    train: Callable[[State, Batch, int], tuple[State, Arrays]]
    evaluate: Callable[[State, Batch], Arrays]
    replicate: Callable[[State], State]
    """Put a state on the devices."""
    single: Callable[[State], State]
    """One replica of a state."""


def axis_of(layout: dict[str, Any]) -> str | None:
    """The name under which pmap knows the devices."""
    return "device" if "devices" in layout else None


def make_steps(
    network: Network,
    optimizer: optax.GradientTransformation,
    model_input: Callable[[jax.Array], jax.Array],
    label_smoothing: float,
    layout: dict[str, Any],
    seed: int = 0,
    class_weights: Sequence[float] = (),
    precision: str | None = None,
) -> Steps:
    axis = axis_of(layout) and (network.axis or axis_of(layout))

    def train(state: State, batch: Arrays, step: jax.Array) -> tuple[State, Arrays]:
        # Dropout's key follows from the step, so a resumed run draws the same numbers.
        key = jax.random.fold_in(jax.random.key(seed), step)
        key = jax.random.fold_in(key, jax.lax.axis_index(axis) if axis else 0)

        def loss_of(params: Any) -> tuple[jax.Array, Any]:
            images = model_input(batch["images"])
            with arithmetic(precision):
                logits, stats = network.apply(
                    {**state, "params": params}, images, batch["mask"], key
                )
            sums, each = totals(logits, batch, label_smoothing, class_weights)
            return sums["loss"], (stats, sums | each)

        grads, (stats, out) = jax.grad(loss_of, has_aux=True)(state["params"])
        count = batch["mask"].sum()
        if axis:  # under jit, a sum over the batch spans the devices already
            grads, count = jax.lax.psum((grads, count), axis)
            stats = jax.tree.map(lambda stat: jax.lax.pmean(stat, axis).astype(stat.dtype), stats)
        grads = jax.tree.map(lambda grad: grad / count, grads)
        updates, moments = optimizer.update(grads, state["optimizer"], state["params"])
        params = optax.apply_updates(state["params"], updates)
        return {"params": params, "stats": stats, "optimizer": moments}, out

    def evaluate(state: State, batch: Arrays) -> Arrays:
        logits, _ = network.apply(state, model_input(batch["images"]), batch["mask"], None)
        sums, each = totals(logits, batch, 0)
        return sums | each

    if axis:
        return _pmapped(train, evaluate, layout["devices"], axis)
    return _jitted(train, evaluate, layout.get("sharding"))


def _on_batches(step: Callable[..., Any]) -> Callable[..., Any]:
    return lambda state, batch, *more: step(state, arrays_of(batch), *more)


def _pmapped(train: Any, evaluate: Any, devices: Sequence[Any], axis: str) -> Steps:
    def replicate(leaf: Any) -> jax.Array:
        return jax.device_put(np.stack([leaf] * len(devices)), over(devices, axis))

    return Steps(
        train=_on_batches(jax.pmap(train, axis, in_axes=(0, 0, None), devices=devices)),
        evaluate=_on_batches(jax.pmap(evaluate, axis, devices=devices)),
        replicate=lambda state: jax.tree.map(replicate, state),
        single=lambda state: jax.tree.map(lambda leaf: to_host(leaf)[0], state),
    )


def _jitted(train: Any, evaluate: Any, sharding: NamedSharding | None) -> Steps:
    everywhere = sharding and NamedSharding(sharding.mesh, PartitionSpec())
    return Steps(
        train=_on_batches(jax.jit(train, out_shardings=everywhere, donate_argnums=0)),
        evaluate=_on_batches(jax.jit(evaluate, out_shardings=everywhere)),
        replicate=lambda state: jax.device_put(state, everywhere or jax.devices()[0]),
        single=lambda state: jax.tree.map(lambda leaf: to_host(leaf).copy(), state),
    )
