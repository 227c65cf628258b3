"""Mixed precision for any model: products and convolutions in bfloat16, and all else in float32."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import jax
import jax.numpy as jnp

from dalisuite.in_image.training.patching import patched


@contextmanager
def arithmetic(precision: str | None) -> Iterator[None]:
    """For what is traced within, unless it asks for `Precision.HIGHEST`. Gradients follow."""
    with ExitStack() as stack:
        if precision == "bfloat16":
            # This setting is in the key of JAX's caches, so no float32 trace is reused, or spoilt.
            stack.enter_context(jax.default_matmul_precision("bfloat16"))
            for primitive in (jax.lax.dot_general_p, jax.lax.conv_general_dilated_p):
                stack.enter_context(patched(primitive, "bind", _narrow(primitive.bind)))
        yield


def _narrow(bind: Callable[..., Any]) -> Callable[..., Any]:
    def narrow(*operands: Any, **options: Any) -> Any:
        is_exact = "HIGHEST" in str(options["precision"])
        if is_exact or any(operand.dtype != jnp.float32 for operand in operands):
            return bind(*operands, **options)
        if jax.__version_info__ < (0, 5) and jax.default_backend() == "cpu":
            # Paxml's XLA scrambles a dense layer's bfloat16 gradient on a CPU, so only round.
            return bind(*(jax.lax.reduce_precision(x, 8, 7) for x in operands), **options)
        options["preferred_element_type"] = None
        return bind(*(jnp.asarray(x, jnp.bfloat16) for x in operands), **options).astype("float32")

    return narrow
