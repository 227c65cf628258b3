"""From a job's settings to its steps and its first state."""

import functools
from typing import Any

import jax
import numpy as np
import optax

from dalisuite.jobs.job import Job
from dalisuite.loading import Preprocess
from dalisuite.training.flax.models import MODELS
from dalisuite.training.flax.networks import Network, as_network
from dalisuite.training.flax.optimizers import build_optimizer
from dalisuite.training.flax.steps import State, Steps, axis_of, make_steps
from dalisuite.training.harness import own_code

# For what runs once. One quick compilation, where eager code needs one for each shape.
_jit_once = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def set_up(job: Job, layout: dict[str, Any]) -> tuple[Steps, State]:
    optimizer = build_optimizer(job)
    network, state = (_pretrained if job.pretrained else _from_scratch)(job, optimizer, layout)
    model_input: Any = functools.partial(
        Preprocess(**job.preprocess).model_input, channels=job.image_shape[-1]
    )
    if job.frozen_features:
        model_input = jax.numpy.asarray
    smoothing = job.settings.label_smoothing
    return make_steps(network, optimizer, model_input, smoothing, layout, job.seed), state


def _pretrained(
    job: Job, optimizer: optax.GradientTransformation, layout: dict[str, Any]
) -> tuple[Network, State]:
    from dalisuite.training.pretrained.finetuning import Finetuning, Training

    tuning = Finetuning.of(job)
    variables = dict(zip(("params", "stats"), tuning.initial(), strict=True))

    def apply(state: State, inputs: jax.Array, mask: jax.Array, key: jax.Array | None) -> Any:
        training = None if key is None else Training(mask, axis_of(layout))
        return tuning.apply(state["params"], state["stats"], inputs, training)

    moments = jax.device_get(_jit_once(optimizer.init)(variables["params"]))
    return Network(lambda _: variables, apply), {**variables, "optimizer": moments}


def _from_scratch(
    job: Job, optimizer: optax.GradientTransformation, layout: dict[str, Any]
) -> tuple[Network, State]:
    model = own_code.load(job, "model", MODELS)
    with own_code.blamed(job, "model", model):
        arguments = job.settings.model_args
        network = as_network(model, job.image_shape, job.num_classes, arguments, axis_of(layout))
        state = initial_state(network, optimizer, job.seed)
        if "model" in job.named_files:
            _try_out(job, network, state, axis_of(layout))
    return network, state


def initial_state(network: Network, optimizer: optax.GradientTransformation, seed: int) -> State:
    @_jit_once
    def make(key: jax.Array) -> State:
        variables = network.init(key)
        return {**variables, "optimizer": optimizer.init(variables["params"])}

    return jax.device_get(make(jax.random.key(seed)))


def _try_out(job: Job, network: Network, state: State, axis: str | None) -> None:
    mask = np.ones(2, bool)
    evaluate = _jit_once(lambda state, images: network.apply(state, images, mask, None)[0])
    own_code.require_classifier(job, functools.partial(evaluate, state))
    images = np.zeros((2, *job.image_shape), np.float32)
    trace = jax.make_jaxpr(network.apply, axis_env=[(axis, 1)] if axis else None)
    trace(state, images, mask, jax.random.key(0))
