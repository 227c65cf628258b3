"""A pretrained model as a Praxis layer."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from praxis import base_layer

from dalisuite.in_image.training.pretrained.backbone import Training
from dalisuite.in_image.training.pretrained.finetuning import Finetuning

_STATISTIC = (
    base_layer.WeightHParamsCollection.NON_TRAINABLE,
    base_layer.WeightHParamsCollection.REQUIRES_MEAN_SYNC,
)


class Finetuned(base_layer.BaseLayer):
    tuning: Callable[[], Finetuning] = None  # type: ignore[assignment]  # Fiddle copies objects

    def setup(self) -> None:
        # `create_variable` only draws values, so these go through Linen, on which Praxis is built.
        params, stats = self.tuning().initial().values()
        for name, value in params.items():
            self.param(name, lambda _, value=value: _boxed(value))
        for name, value in stats.items():
            self.variable(base_layer.NON_TRAINABLE, name, _boxed, value, *_STATISTIC)
        self.names = tuple(params), tuple(stats)

    def __call__(self, inputs: jax.Array, mask: jax.Array) -> jax.Array:
        params = {name: self.get_variable(base_layer.PARAMS, name) for name in self.names[0]}
        stats = {name: self.get_var(name) for name in self.names[1]}
        axis = base_layer.PMAP_PARALLEL_AXIS_NAME if base_layer.is_running_under_pmap() else None
        training = None if self.do_eval else Training(mask, axis)
        params, stats = base_layer.maybe_unbox_value((params, stats))
        logits, new_stats = self.tuning().apply(params, stats, inputs, training)
        for name, value in new_stats.items() if training else ():
            self.update_var(name, value)
        return logits


def _boxed(value: Any, *collections: str) -> base_layer.BoxedParam:
    meta = base_layer.WeightHParams(value.shape, dtype=jnp.float32, collections=list(collections))
    return base_layer.BoxedParam(value=jnp.asarray(value), meta=meta)
