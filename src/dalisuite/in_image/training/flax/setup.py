"""From a job's settings to its steps and its first state."""

import dataclasses
import functools
from typing import Any

import jax
import optax

from dalisuite.in_image.jobs.job import Job
from dalisuite.in_image.training.flax.models import MODELS
from dalisuite.in_image.training.flax.networks import as_network, on_whole_batches
from dalisuite.in_image.training.flax.optimizers import build_optimizer
from dalisuite.in_image.training.flax.steps import State, Steps, axis_of, make_steps
from dalisuite.in_image.training.harness import own_code
from dalisuite.in_image.training.harness.job_iterators import model_input
from dalisuite.in_image.training.harness.model_check import check_model
from dalisuite.in_image.training.harness.model_code import choose_files
from dalisuite.in_image.training.network import Network

# For what runs once. One quick compilation, where eager code needs one for each shape.
_jit_once = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def set_up(job: Job, layout: dict[str, Any]) -> tuple[Steps, State]:
    optimizer = build_optimizer(job)
    network, state = (_pretrained if job.pretrained else _from_scratch)(
        job, optimizer, axis_of(layout)
    )
    steps = make_steps(
        network,
        optimizer,
        functools.partial(model_input, job),
        job.settings.label_smoothing,
        layout,
        job.seed,
        job.class_weights,
        job.settings.precision,
    )
    return steps, state


def _pretrained(
    job: Job, optimizer: optax.GradientTransformation, axis: str | None
) -> tuple[Network, State]:
    from dalisuite.in_image.training.pretrained.finetuning import Finetuning, Training

    tuning = Finetuning(job)
    variables = tuning.initial()

    def apply(state: State, inputs: jax.Array, mask: jax.Array, key: jax.Array | None) -> Any:
        training = None if key is None else Training(mask, axis)
        return tuning.apply(state["params"], state["stats"], inputs, training)

    moments = jax.device_get(_jit_once(optimizer.init)(variables["params"]))
    return Network(lambda _: variables, apply), {**variables, "optimizer": moments}


def _from_scratch(
    job: Job, optimizer: optax.GradientTransformation, axis: str | None
) -> tuple[Network, State]:
    with own_code.using(job, "model", MODELS) as model:
        sizes = job.image_shape, job.num_classes
        network = as_network(model, *sizes, job.settings.model_args, axis, job.seed)
        if "model" not in job.named_files:
            return network, initial_state(network, optimizer, job.seed)
        whole = on_whole_batches(network, job.image_shape)
        state = initial_state(whole, optimizer, job.seed)
        own_code.note(job, "model", check_model(whole, state, *sizes, jit=_jit_once))
        own_code.note(job, "model", choose_files(job))
    return dataclasses.replace(network, axis=whole.axis) if axis else whole, state


def initial_state(network: Network, optimizer: optax.GradientTransformation, seed: int) -> State:
    @_jit_once
    def make() -> State:
        variables = network.init(jax.random.key(seed))
        return {**variables, "optimizer": optimizer.init(variables["params"])}

    return jax.device_get(make())
