"""Try a user's model in both modes before training, and judge it by what it does."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dalisuite.errors import InputError
from dalisuite.training.harness.model_folder import by_name

Mode = Callable[[Any, np.ndarray, jax.Array], tuple[Any, Any]]
"""From `params` and `stats`, images and the key of any draws, to logits and new stats."""
_KEYS = 8
_HOW_TO_SWITCH = "give `__call__` a parameter `train` (in Praxis, read `self.do_eval`)"


def try_model(
    train: Mode, evaluate: Mode, variables: Any, shape: tuple[int, ...], num_classes: int
) -> Iterator[tuple[str, str]]:
    """Refuse what would make a score wrong, and yield the kind and the text of each warning."""
    first, second, third = np.random.default_rng(0).normal(size=(3, *shape)).astype("f4")
    pairs = np.array([[first, second], [first, 3 * third + 1], [second, first]])
    awake = {**variables, "params": jax.tree.map(_awakened, variables["params"])}

    def logits(mode: Mode, images: np.ndarray, seed: int = 0, weights: Any = awake) -> np.ndarray:
        made = mode(weights, images, jax.random.key(seed))[0]
        if getattr(made, "shape", None) != (wanted := (2, num_classes)):
            found = f"shape {made.shape}" if hasattr(made, "shape") else type(made).__name__
            raise InputError(
                f"in {'training' if mode is train else 'evaluation'}, for 2 images it returns "
                f"{found}; return logits of shape {wanted}"
            )
        return np.asarray(made, np.float32)

    plain, beside_another, swapped = (logits(evaluate, images) for images in pairs)
    redrawn = np.array([logits(evaluate, pairs[0], seed) for seed in range(1, _KEYS)])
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
    for mode in (train, evaluate):
        outputs = [logits(mode, pairs[1], weights=weights) for weights in (awake, variables)]
        if np.min(outputs) >= 0 and np.allclose(np.sum(outputs, -1), 1, atol=0.01):
            text = (
                "the model returns probabilities, so softmax is applied twice, which slows "
                "training and makes the loss and `predict`'s probabilities wrong, so return logits"
            )
            yield "softmax", text
            break
    yield from _judge_stats(variables["stats"], train(awake, pairs[1], jax.random.key(0))[1])


def _awakened(weight: Any) -> Any:
    """A layer that starts at or near 0, as a ViT's head does, would hide all that comes before."""
    if not jnp.issubdtype(weight.dtype, jnp.floating) or (np.abs(weight) > 1e-3).any():
        return weight
    noise = np.random.default_rng(0).normal(0, 0.5, weight.shape)
    return np.asarray(noise / math.sqrt(math.prod(weight.shape[:-1])), weight.dtype)


def _near(logits: np.ndarray, others: np.ndarray, share: float) -> bool:
    tolerance = 1e-4 + share * np.abs(np.nan_to_num(logits, posinf=0, neginf=0)).max()
    return np.allclose(logits, others, rtol=0, atol=tolerance, equal_nan=True)


def _judge_stats(before: Any, after: Any) -> Iterator[tuple[str, str]]:
    old, new = by_name(before), by_name(after)
    for name in sorted(old.keys() | new.keys()):
        if name not in old or name not in new or old[name].shape != new[name].shape:
            raise InputError(
                f"a training step adds, drops or reshapes its variable {name}, so each step would "
                "compile again; let every variable keep the shape that it starts with"
            )
    means = [name for name in old if name.rpartition("/")[2] in ("mean", "moving_mean")]
    if means and all(np.array_equal(old[name], new[name]) for name in means):
        text = (
            f"training never moves the model's batch statistics, such as {means[0]}, "
            f"so {_HOW_TO_SWITCH} and pass it on to batch norm"
        )
        yield "statistics", text
