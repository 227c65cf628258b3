"""From a job's settings to its steps and its first state."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
import optax

from dalisuite.jobs.job import Job
from dalisuite.loading import Preprocess
from dalisuite.training.flax.models import MODELS
from dalisuite.training.flax.networks import Network, as_network, named_axis, with_axis
from dalisuite.training.flax.optimizers import build_optimizer
from dalisuite.training.flax.steps import State, Steps, axis_of, make_steps
from dalisuite.training.harness import own_code
from dalisuite.training.harness.model_trial import try_model
from dalisuite.training.precision import arithmetic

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
    if job.settings.precision:
        network = narrow_in_training(network, job.settings.precision)
    smoothing, weights = job.settings.label_smoothing, job.class_weights
    return make_steps(network, optimizer, model_input, smoothing, layout, job.seed, weights), state


def narrow_in_training(network: Network, precision: str) -> Network:
    def apply(variables: State, images: jax.Array, mask: jax.Array, key: jax.Array | None) -> Any:
        with arithmetic(None if key is None else precision):
            return network.apply(variables, images, mask, key)

    return dataclasses.replace(network, apply=apply)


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
        sizes, axis = (job.image_shape, job.num_classes), axis_of(layout)
        network = as_network(model, *sizes, job.settings.model_args, axis, job.seed)
        if "model" not in job.named_files:
            return network, initial_state(network, optimizer, job.seed)
        network, state, warnings = tried(
            network, optimizer, job.seed, *sizes, is_pmapped=bool(axis)
        )
    own_code.warn(job, warnings)
    return network, state


def initial_state(network: Network, optimizer: optax.GradientTransformation, seed: int) -> State:
    @_jit_once
    def make() -> State:
        variables = network.init(jax.random.key(seed))
        return {**variables, "optimizer": optimizer.init(variables["params"])}

    return jax.device_get(make())


def tried(
    network: Network,
    optimizer: optax.GradientTransformation,
    seed: int,
    shape: tuple[int, ...],
    num_classes: int,
    is_pmapped: bool = False,
) -> tuple[Network, State, list[tuple[str, str]]]:
    """A user's network as the steps take it, its first state, and the warnings of its trial."""
    axis, mask = named_axis(network, shape), np.ones(2, bool)
    whole = with_axis(network, axis)
    state = initial_state(whole, optimizer, seed)
    train = _jit_once(lambda weights, images, key: whole.apply(weights, images, mask, key))
    evaluate = _jit_once(lambda weights, images, key: whole.apply(weights, images, mask, None, key))
    variables = {kind: state[kind] for kind in ("params", "stats")}
    warnings = list(try_model(train, evaluate, variables, shape, num_classes))
    return dataclasses.replace(network, axis=axis) if is_pmapped else whole, state, warnings
