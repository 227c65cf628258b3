"""The loss and the score, which Flax and Paxml share."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import optax

Arrays = dict[str, jax.Array]


def totals(
    logits: jax.Array, batch: Arrays, label_smoothing: float, class_weights: Sequence[float] = ()
) -> tuple[Arrays, Arrays]:
    """Sums over the real samples, and what the audit and the predictions need of each sample."""
    logits = logits.astype(jnp.promote_types(logits.dtype, jnp.float32))
    labels, mask = batch["labels"], batch["mask"]
    each = {"ids": batch["ids"], "mask": mask}
    if labels.ndim == 2:  # one-hot, so this is training
        targets = optax.smooth_labels(labels, label_smoothing)
    else:
        targets = jax.nn.one_hot(labels, logits.shape[-1])
        probability = jnp.take_along_axis(jax.nn.softmax(logits), labels[:, None], -1)[:, 0]
        each |= {"labels": labels, "predicted": logits.argmax(-1), "label_probability": probability}
    losses = optax.softmax_cross_entropy(logits, targets)
    if class_weights and labels.ndim == 2:
        losses *= labels @ jnp.array(class_weights)
    loss = jnp.where(mask, losses, 0).sum()
    return {"loss": loss, "correct": (mask & (logits.argmax(-1) == targets.argmax(-1))).sum()}, each
