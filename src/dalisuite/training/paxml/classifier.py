"""The Paxml model around a layer that gives logits: its loss and its metrics."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from praxis import base_layer, base_model, pax_fiddle
from praxis.py_utils import NestedMap

from dalisuite.errors import InputError
from dalisuite.jobs.job import Job
from dalisuite.loading import Preprocess
from dalisuite.training.harness import own_code
from dalisuite.training.loss import totals
from dalisuite.training.paxml.models import MODELS


class Classifier(base_model.BaseModel):
    network_tpl: pax_fiddle.Config[base_layer.BaseLayer] = base_layer.template_field(None)
    channels: int = 1
    preprocess: Preprocess = Preprocess()
    label_smoothing: float = 0.0
    takes_features: bool = False
    takes_mask: bool = False

    def setup(self) -> None:
        self.create_child("network", self.network_tpl)

    def compute_predictions(self, input_batch: NestedMap) -> jax.Array:
        inputs = input_batch.images
        if not self.takes_features:
            inputs = self.preprocess.model_input(inputs, self.channels)
        return self.network(inputs, input_batch.mask) if self.takes_mask else self.network(inputs)

    def compute_loss(self, predictions: jax.Array, input_batch: NestedMap) -> tuple[Any, Any]:
        sums, each = totals(predictions, input_batch, self.label_smoothing)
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
        takes_features=bool(job.frozen_features),
        takes_mask=bool(job.pretrained),
    )


def _pretrained(job: Job) -> pax_fiddle.Config:
    from dalisuite.training.paxml.finetuned import Finetuned, Finetuning

    return pax_fiddle.Config(Finetuned, name="network", tuning=lambda: Finetuning.of(job))


def _from_scratch(job: Job) -> pax_fiddle.Config:
    layer = own_code.load(job, "model", MODELS)
    with own_code.blamed(job, "model", layer):
        if not (isinstance(layer, type) and issubclass(layer, base_layer.BaseLayer)):
            raise InputError("it is not a subclass of praxis.base_layer.BaseLayer")
        fields = {"image_shape": job.image_shape, "num_classes": job.num_classes}
        network = pax_fiddle.Config(layer, name="network", **fields, **job.settings.model_args)
        if "model" in job.named_files:
            _try_out(job, base_layer.instantiate(network))
    return network


def network_variables(variables: dict[str, Any]) -> dict[str, Any]:
    """Of a `Classifier`'s variables, as its network would hold them alone."""
    return {kind: each["network"] for kind, each in variables.items() if "network" in each}


def _try_out(job: Job, layer: base_layer.BaseLayer) -> None:
    def logits(images: jax.Array, do_eval: bool) -> Any:
        keys = dict.fromkeys([base_layer.PARAMS, base_layer.RANDOM], jax.random.PRNGKey(0))
        mode = base_layer.JaxContext.HParams(do_eval=do_eval)
        with base_layer.JaxContext.new_context(hparams=mode):
            variables = layer.init(keys, images)
            return layer.apply(variables, images, rngs=keys, mutable=True)[0]

    own_code.require_classifier(job, jax.jit(functools.partial(logits, do_eval=True)))
    jax.eval_shape(functools.partial(logits, do_eval=False), jnp.zeros((2, *job.image_shape)))
