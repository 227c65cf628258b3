"""The training and evaluation steps, under `jax.jit` or `jax.pmap`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from dalisuite.loading import Batch
from dalisuite.loading.placement import to_host

State = dict[str, Any]


@dataclass(frozen=True)
class Steps:
    train: Callable[[State, Batch], tuple[State, dict[str, jax.Array]]]
    evaluate: Callable[[State, Batch], dict[str, jax.Array]]
    replicate: Callable[[State], State]
    """Put a state on the devices."""
    single: Callable[[State], State]
    """One replica of a state."""


def layout_for(devices: Sequence[Any], parallelism: str) -> dict[str, Any]:
    """The argument that makes an iterator deliver what the steps take."""
    if parallelism == "pmap":
        return {"devices": devices}
    if len(devices) > 1:
        return {"sharding": NamedSharding(Mesh(np.array(devices), "data"), PartitionSpec("data"))}
    return {}


def make_steps(
    graph: nnx.GraphDef,
    optimizer: optax.GradientTransformation,
    model_input: Callable[[jax.Array], jax.Array],
    label_smoothing: float,
    layout: dict[str, Any],
) -> Steps:
    axis_name = "device" if "devices" in layout else None

    def over_devices(value: Any) -> Any:
        """Under jit, a sum over the batch already spans the devices. Under pmap it does not."""
        return jax.lax.psum(value, axis_name) if axis_name else value

    def forward(params: Any, stats: Any, batch: Batch, is_training: bool) -> tuple[jax.Array, Any]:
        model = nnx.merge(graph, params, stats, copy=True)
        images = model_input(batch.images)
        logits = model(images, mask=batch.mask, is_training=is_training, axis_name=axis_name)
        if is_training:
            labels = batch.labels.argmax(-1)
            targets = optax.smooth_labels(batch.labels, label_smoothing)
        else:
            labels, targets = batch.labels, jax.nn.one_hot(batch.labels, logits.shape[-1])
        loss = jnp.where(batch.mask, optax.softmax_cross_entropy(logits, targets), 0).sum()
        correct = (batch.mask & (logits.argmax(-1) == labels)).sum()
        out = {
            "sums": jnp.stack([loss, correct, batch.mask.sum()]),
            "ids": batch.ids,
            "mask": batch.mask,
            **({} if is_training else {"labels": labels, "logits": logits}),
        }
        return loss, (nnx.to_pure_dict(nnx.state(model, nnx.BatchStat)), out)

    def train(state: State, batch: Batch) -> tuple[State, dict[str, jax.Array]]:
        gradient = jax.grad(forward, has_aux=True)
        grads, (stats, out) = gradient(state["params"], state["stats"], batch, True)
        # Average over the real samples of all devices, so that every replica takes the same step.
        grads, count = over_devices((grads, batch.mask.sum()))
        grads = jax.tree.map(lambda grad: grad / count, grads)
        updates, moments = optimizer.update(grads, state["optimizer"], state["params"])
        params = optax.apply_updates(state["params"], updates)
        return {"params": params, "stats": stats, "optimizer": moments}, out

    def evaluate(state: State, batch: Batch) -> dict[str, jax.Array]:
        return forward(state["params"], state["stats"], batch, False)[1][1]

    if axis_name:
        return _pmapped(train, evaluate, layout["devices"], axis_name)
    return _jitted(train, evaluate, layout.get("sharding"))


def _pmapped(train: Any, evaluate: Any, devices: Sequence[Any], axis_name: str) -> Steps:
    stacked = NamedSharding(Mesh(np.array(devices), axis_name), PartitionSpec(axis_name))
    axes = (0, Batch(0, 0, 0, 0, None, 0))  # type: ignore[arg-type]  # all but the epoch

    def replicate(leaf: Any) -> jax.Array:
        return jax.device_put(np.stack([leaf] * len(devices)), stacked)

    return Steps(
        train=jax.pmap(train, axis_name, in_axes=axes, devices=devices),
        evaluate=jax.pmap(evaluate, axis_name, in_axes=axes, devices=devices),
        replicate=lambda state: jax.tree.map(replicate, state),
        single=lambda state: jax.tree.map(lambda leaf: to_host(leaf)[0], state),
    )


def _jitted(train: Any, evaluate: Any, sharding: NamedSharding | None) -> Steps:
    everywhere = sharding and NamedSharding(sharding.mesh, PartitionSpec())
    return Steps(
        train=jax.jit(train, out_shardings=everywhere, donate_argnums=0),
        evaluate=jax.jit(evaluate, out_shardings=everywhere),
        replicate=lambda state: jax.device_put(state, everywhere or jax.devices()[0]),
        single=lambda state: jax.tree.map(lambda leaf: to_host(leaf).copy(), state),
    )
