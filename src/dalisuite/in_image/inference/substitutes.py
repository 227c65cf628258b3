"""Primitives that the converter gets wrong or cannot run, in terms of ones that it handles."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import lax


def _pad(x: Any, value: Any, padding_config: Sequence[tuple[int, int, int]]) -> Any:
    """Its own padding fails on a batch of free size."""
    if any(before < 0 or after < 0 or between for before, after, between in padding_config):
        return lax.pad(x, value, padding_config)
    for axis, widths in enumerate(padding_config):
        before, after = (
            [lax.broadcast(value, (*x.shape[:axis], width, *x.shape[axis + 1 :]))] if width else []
            for width in widths[:2]
        )
        x = lax.concatenate([*before, x, *after], axis)
    return x


def _pool(combine: Callable[[Any, Any], Any], neutral: float, x: Any, **params: Any) -> Any:
    """Its own pooling takes the batch for a side of the image, which onnxruntime refuses."""
    if set(params["base_dilation"]) != {1}:
        raise NotImplementedError("pooling with base_dilation")
    x = _pad(x, np.array(neutral, x.dtype), [(low, high, 0) for low, high in params["padding"]])
    windows = (params[f"window_{key}"] for key in ("dimensions", "strides", "dilation"))
    for axis, (size, stride, gap) in enumerate(zip(*windows, strict=True)):
        if size > 1 or stride > 1:
            length = x.shape[axis] - (size - 1) * gap
            starts = range(0, size * gap, gap)
            parts = [lax.slice_in_dim(x, start, start + length, stride, axis) for start in starts]
            x = functools.reduce(combine, parts)
    return x


def _tile(x: Any, reps: Sequence[Any]) -> Any:
    """It must take the batch's free size as a number of copies, as for a class token."""
    pairs = list(zip(reps, x.shape, strict=True))
    copies = lax.broadcast_in_dim(x, sum(pairs, ()), range(1, 2 * x.ndim, 2))
    return lax.reshape(copies, [times * size for times, size in pairs])


SUBSTITUTES: dict[str, Callable[..., Any]] = {
    "name": lambda x, **_: x,  # Praxis labels values for its checkpointing
    "pad": _pad,
    "reduce_window_max": functools.partial(_pool, lax.max, -np.inf),
    "reduce_window_min": functools.partial(_pool, lax.min, np.inf),
    "reduce_window_sum": functools.partial(_pool, lax.add, 0.0),
    "tile": _tile,
}
