"""The Paxml model around a layer that gives logits: its loss and its metrics."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from praxis import base_layer, base_model, pax_fiddle
from praxis.py_utils import NestedMap

from dalisuite.in_image.jobs.job import Job
from dalisuite.in_image.training.harness import own_code
from dalisuite.in_image.training.harness.job_iterators import model_input
from dalisuite.in_image.training.harness.model_check import check_model
from dalisuite.in_image.training.harness.model_code import choose_files
from dalisuite.in_image.training.loss import totals
from dalisuite.in_image.training.paxml.models import MODELS
from dalisuite.in_image.training.paxml.networks import as_network, template_of
from dalisuite.in_image.training.precision import arithmetic


class Classifier(base_model.BaseModel):
    network_tpl: pax_fiddle.Config[base_layer.BaseLayer] = base_layer.template_field(None)
    job: Callable[[], Job] = None  # type: ignore[assignment]  # Fiddle copies objects

    def setup(self) -> None:
        self.create_child("network", self.network_tpl)

    def compute_predictions(self, input_batch: NestedMap) -> jax.Array:
        job = self.job()
        inputs = model_input(job, input_batch.images)
        with arithmetic(None if self.do_eval else job.settings.precision):
            return (
                self.network(inputs, input_batch.mask) if job.pretrained else self.network(inputs)
            )

    def compute_loss(self, predictions: jax.Array, input_batch: NestedMap) -> tuple[Any, Any]:
        job = self.job()
        sums, each = totals(
            predictions, input_batch, job.settings.label_smoothing, job.class_weights
        )
        # Paxml averages batches and devices by this weight, so it counts real samples.
        count = input_batch.mask.sum(dtype=jnp.float32)
        loss, accuracy = ((sums[key] / jnp.maximum(count, 1), count) for key in ("loss", "correct"))
        return NestedMap(loss=loss, accuracy=accuracy), NestedMap(each)


def classifier_for(job: Job) -> pax_fiddle.Config:
    if job.pretrained:
        from dalisuite.in_image.training.paxml.finetuned import Finetuned, Finetuning

        network = pax_fiddle.Config(Finetuned, name="network", tuning=lambda: Finetuning(job))
    else:
        network = _from_scratch(job)
    return pax_fiddle.Config(Classifier, name="model", network_tpl=network, job=lambda: job)


def _from_scratch(job: Job) -> pax_fiddle.Config:
    with own_code.using(job, "model", MODELS) as layer:
        sizes = job.image_shape, job.num_classes
        template = template_of(layer, *sizes, job.settings.model_args)
        if "model" in job.named_files:
            network = as_network(template, job.image_shape)
            variables = jax.device_get(jax.jit(network.init)(jax.random.key(0)))
            own_code.note(job, "model", check_model(network, variables, *sizes))
            own_code.note(job, "model", choose_files(job))
    return template


def network_variables(variables: dict[str, Any]) -> dict[str, Any]:
    """Of a `Classifier`'s variables, as its network would hold them alone."""
    return {kind: each["network"] for kind, each in variables.items() if "network" in each}
