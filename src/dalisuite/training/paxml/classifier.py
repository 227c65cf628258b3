"""The Paxml model around a layer that gives logits: its loss and its metrics."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from praxis import base_layer, base_model, pax_fiddle
from praxis.py_utils import NestedMap

from dalisuite.jobs.job import Job
from dalisuite.loading import Preprocess
from dalisuite.training.harness import own_code
from dalisuite.training.harness.model_trial import try_model
from dalisuite.training.loss import totals
from dalisuite.training.paxml.models import MODELS, template_of
from dalisuite.training.precision import arithmetic


class Classifier(base_model.BaseModel):
    network_tpl: pax_fiddle.Config[base_layer.BaseLayer] = base_layer.template_field(None)
    channels: int = 1
    preprocess: Preprocess = Preprocess()
    label_smoothing: float = 0.0
    class_weights: tuple[float, ...] = ()
    precision: str | None = None
    takes_features: bool = False
    takes_mask: bool = False

    def setup(self) -> None:
        self.create_child("network", self.network_tpl)

    def compute_predictions(self, input_batch: NestedMap) -> jax.Array:
        inputs = input_batch.images
        if not self.takes_features:
            inputs = self.preprocess.model_input(inputs, self.channels)
        with arithmetic(None if self.do_eval else self.precision):
            return self.network(inputs, *[input_batch.mask] * self.takes_mask)

    def compute_loss(self, predictions: jax.Array, input_batch: NestedMap) -> tuple[Any, Any]:
        sums, each = totals(predictions, input_batch, self.label_smoothing, self.class_weights)
        # Paxml averages batches and devices by this weight, so it counts real samples.
        count = input_batch.mask.sum(dtype=jnp.float32)
        loss, accuracy = ((sums[key] / jnp.maximum(count, 1), count) for key in ("loss", "correct"))
        return NestedMap(loss=loss, accuracy=accuracy), NestedMap(each)


def classifier_for(job: Job) -> pax_fiddle.Config:
    return pax_fiddle.Config(
        Classifier,
        name="model",
        network_tpl=_pretrained(job) if job.pretrained else _from_scratch(job),
        channels=job.image_shape[-1],
        preprocess=Preprocess(**job.preprocess),
        label_smoothing=job.settings.label_smoothing,
        class_weights=job.class_weights,
        precision=job.settings.precision,
        takes_features=bool(job.frozen_features),
        takes_mask=bool(job.pretrained),
    )


def _pretrained(job: Job) -> pax_fiddle.Config:
    from dalisuite.training.paxml.finetuned import Finetuned, Finetuning

    return pax_fiddle.Config(Finetuned, name="network", tuning=lambda: Finetuning.of(job))


def _from_scratch(job: Job) -> pax_fiddle.Config:
    layer = own_code.load(job, "model", MODELS)
    with own_code.blamed(job, "model", layer):
        network = template_of(layer, job.image_shape, job.num_classes, job.settings.model_args)
        if "model" in job.named_files:
            own_code.warn(job, tried(network, job.image_shape, job.num_classes))
    return network


def network_variables(variables: dict[str, Any]) -> dict[str, Any]:
    """Of a `Classifier`'s variables, as its network would hold them alone."""
    return {kind: each["network"] for kind, each in variables.items() if "network" in each}


def tried(
    template: pax_fiddle.Config, shape: tuple[int, ...], num_classes: int
) -> list[tuple[str, str]]:
    """The warnings of a user's layer."""
    layer = base_layer.instantiate(template)

    def called(do_eval: bool, method: Any, *arguments: Any, **named: Any) -> Any:
        mode = base_layer.JaxContext.HParams(do_eval=do_eval)
        with base_layer.JaxContext.new_context(hparams=mode):
            return method(*arguments, **named)

    def init(key: jax.Array) -> Any:
        made = called(False, layer.init, _streams(key), jnp.zeros((2, *shape)))
        return {"params": made.get(base_layer.PARAMS, {}), "stats": _stats(made)}

    def apply(do_eval: bool, weights: Any, images: jax.Array, key: jax.Array) -> Any:
        variables = {base_layer.PARAMS: weights["params"], **weights["stats"]}
        logits, new = called(
            do_eval, layer.apply, variables, images, rngs=_streams(key), mutable=True
        )
        return logits, _stats(new)

    train, evaluate = (jax.jit(functools.partial(apply, do_eval)) for do_eval in (False, True))
    variables = jax.device_get(jax.jit(init)(jax.random.key(0)))
    return list(try_model(train, evaluate, variables, shape, num_classes))


def _streams(key: jax.Array) -> dict[str, jax.Array]:
    return dict.fromkeys([base_layer.PARAMS, base_layer.RANDOM], jax.random.key_data(key))


def _stats(variables: Any) -> dict[str, Any]:
    return {base_layer.NON_TRAINABLE: variables.get(base_layer.NON_TRAINABLE, {})}
