"""The loss and the score, which Flax and Paxml share."""

import jax
import jax.numpy as jnp
import optax

Arrays = dict[str, jax.Array]


def totals(logits: jax.Array, batch: Arrays, label_smoothing: float) -> tuple[Arrays, Arrays]:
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
    loss = jnp.where(mask, optax.softmax_cross_entropy(logits, targets), 0).sum()
    return {"loss": loss, "correct": (mask & (logits.argmax(-1) == targets.argmax(-1))).sum()}, each
