"""Try a user's model in both modes before training, and judge it by what it does."""

import math
from collections.abc import Container, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dalisuite.errors import InputError
from dalisuite.formats.findings import Finding, fault
from dalisuite.in_image.training.network import Network, Variables, by_name

_KEYS = 8
_HOW_TO_SWITCH = "give `__call__` a parameter `train` (in Praxis, read `self.do_eval`)"


def check_model(
    network: Network, variables: Variables, shape: tuple[int, ...], classes: int, jit: Any = jax.jit
) -> Iterator[Finding]:
    """Refuse a model that cannot be scored, and yield the faults of one that can."""
    first, second, third = np.random.default_rng(0).normal(size=(3, *shape)).astype("f4")
    pairs = np.array([[first, second], [first, 3 * third + 1], [second, first]])
    awake = {**variables, "params": jax.tree.map(_awakened, variables["params"])}
    apply, mask, key = jit(network.apply), np.ones(2, bool), jax.random.key(0)

    def logits(mode: str, images: np.ndarray, seed: int = 0, weights: Any = awake) -> np.ndarray:
        made, _ = apply(weights, images, mask, key if mode == "training" else None, seed)
        if getattr(made, "shape", None) != (2, classes):
            found = f"shape {made.shape}" if hasattr(made, "shape") else type(made).__name__
            raise InputError(
                f"in {mode}, for 2 images it returns {found}; return logits of shape (2, {classes})"
            )
        return np.asarray(made, np.float32)

    plain, beside_another, swapped = (logits("evaluation", images) for images in pairs)
    redrawn = np.array([logits("evaluation", pairs[0], seed) for seed in range(1, _KEYS)])
    if not _near(plain[0], beside_another[0], 1e-3):
        raise InputError(
            "in evaluation, an image's logits depend on the rest of its batch, so padding would "
            "leak into the score; let batch norm use its running averages there"
        )
    # Dropout with a key of its own shows by the row. Rows may round differently in bfloat16.
    if not (_near(plain, redrawn, 1e-3) and _near(plain, swapped[::-1], 0.05)):
        raise InputError(
            "in evaluation its logits are random, so its score would be too; "
            f"{_HOW_TO_SWITCH}, and turn dropout and noise off outside training"
        )
    for mode in ("training", "evaluation"):
        outputs = [logits(mode, pairs[1], weights=weights) for weights in (awake, variables)]
        if np.min(outputs) >= 0 and np.allclose(np.sum(outputs, -1), 1, atol=0.01):
            yield fault("softmax", "model")
            break
    yield from _judge_stats(variables["stats"], apply(awake, pairs[1], mask, key, 0)[1])


def _awakened(weight: Any) -> Any:
    """A layer that starts at or near 0, as a ViT's head does, would hide all that comes before."""
    if not jnp.issubdtype(weight.dtype, jnp.floating) or (np.abs(weight) > 1e-3).any():
        return weight
    noise = np.random.default_rng(0).normal(0, 0.5, weight.shape)
    return np.asarray(noise / math.sqrt(math.prod(weight.shape[:-1])), weight.dtype)


def _near(logits: np.ndarray, others: np.ndarray, share: float) -> bool:
    tolerance = 1e-4 + share * np.abs(np.nan_to_num(logits, posinf=0, neginf=0)).max()
    return np.allclose(logits, others, rtol=0, atol=tolerance, equal_nan=True)


def _judge_stats(before: Any, after: Any) -> Iterator[Finding]:
    old, new = by_name(before), by_name(after)
    for name in sorted(old.keys() | new.keys()):
        if name not in old or name not in new or old[name].shape != new[name].shape:
            raise InputError(
                f"a training step adds, drops or reshapes its variable {name}, so each step would "
                "compile again; let every variable keep the shape that it starts with"
            )
    # A constant, such as the mean of the pixels or of a pretrained layer, is not 0.
    means = [name for name in old if _is_running_mean(name, old) and not old[name].any()]
    if means and all(np.array_equal(old[name], new[name]) for name in means):
        yield fault("statistics", "model", variable=means[0])


def _is_running_mean(name: str, names: Container[str]) -> bool:
    """Batch norm keeps a variance beside it."""
    start = name.removesuffix("mean")
    return start != name and (f"{start}var" in names or f"{start}variance" in names)
