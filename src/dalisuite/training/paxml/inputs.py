"""A DALI iterator as a Praxis input."""

from __future__ import annotations

import json
from typing import Any

import jax
from praxis import base_input
from praxis.py_utils import NestedMap

from dalisuite.loading import Batch, Preprocess, evaluation_iterator, training_iterator


class DaliInput(base_input.BaseInput):
    folder: str = ""
    preprocess: Preprocess | None = None
    threads: int = 2
    # Without both of these, Paxml scores one batch and calls it the test set.
    reset_for_eval: bool = True
    eval_loop_num_batches: int = -1

    def __post_init__(self) -> None:
        super().__post_init__()
        how: dict[str, Any] = {"preprocess": self.preprocess, "threads": self.threads}
        how["devices"] = jax.local_devices()
        if self.is_training:
            seed = self.input_random_seed or 0
            self.iterator = training_iterator(self.folder, self.batch_size, seed=seed, **how)
        else:
            self.iterator = evaluation_iterator(self.folder, self.batch_size, **how)

    def draw(self) -> Batch:
        return next(self.iterator)

    def get_next(self) -> NestedMap:
        batch = self.draw()
        return NestedMap(images=batch.images, labels=batch.labels, ids=batch.ids, mask=batch.mask)

    def reshard_for_pmap(self, arrays: NestedMap) -> NestedMap:
        return arrays  # each shard is on its device already

    def reset(self) -> None:
        super().reset()
        self.iterator.reset()

    def _get_state_internal(self) -> bytes:
        return json.dumps(self.iterator.get_state()).encode()

    def _set_state_internal(self, state: bytes) -> None:
        self.iterator.set_state(json.loads(state))


class DaliInputSpecs(base_input.DatasetInputSpecsProvider):
    """The shapes of one device's share of a batch, from which Paxml makes the weights."""

    def get_input_specs(self) -> NestedMap:
        stacked = super().get_input_specs()
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), stacked)
