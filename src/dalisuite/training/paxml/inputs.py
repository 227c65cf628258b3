"""A DALI iterator as a Praxis input."""

from __future__ import annotations

import json
from concurrent.futures import Future, ThreadPoolExecutor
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
        self._fetcher = ThreadPoolExecutor(1)
        self._ahead: Future[tuple[dict[str, Any], Batch]] | None = None

    def draw(self) -> Batch:
        """Paxml's step blocks on a CPU, so a thread fetches the next training batch meanwhile."""
        batch = self._ahead.result()[1] if self._ahead else next(self.iterator)
        if self.is_training:
            self._ahead = self._fetcher.submit(
                lambda: (self.iterator.get_state(), next(self.iterator))
            )
        return batch

    def position(self) -> dict[str, Any]:
        """The iterator's state before the batch that `draw` returns next."""
        return self._ahead.result()[0] if self._ahead else self.iterator.get_state()

    def move_to(self, position: dict[str, Any]) -> None:
        self._drop_ahead()
        self.iterator.set_state(position)

    def _drop_ahead(self) -> None:
        if self._ahead:
            self._ahead.result()
        self._ahead = None

    def get_next(self) -> NestedMap:
        batch = self.draw()
        return NestedMap(images=batch.images, labels=batch.labels, ids=batch.ids, mask=batch.mask)

    def reshard_for_pmap(self, arrays: NestedMap) -> NestedMap:
        return arrays  # each shard is on its device already

    def reset(self) -> None:
        super().reset()
        self._drop_ahead()
        self.iterator.reset()

    def _get_state_internal(self) -> bytes:
        return json.dumps(self.position()).encode()

    def _set_state_internal(self, state: bytes) -> None:
        self.move_to(json.loads(state))


class DaliInputSpecs(base_input.DatasetInputSpecsProvider):
    """The shapes of one device's share of a batch, from which Paxml makes the weights."""

    def get_input_specs(self) -> NestedMap:
        stacked = super().get_input_specs()
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), stacked)
