import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dalisuite.training.precision import arithmetic


def products(precision, exact=None):
    """The type of each product and convolution in a gradient."""

    def loss(kernel, dense, images):
        with arithmetic(precision):
            maps = jax.nn.relu(jax.lax.conv(images, kernel, (1, 1), "SAME"))
            return jnp.einsum("nchw,wk->nk", maps, dense, precision=exact).sum()

    inputs = [np.ones(shape, "f4") for shape in ((2, 3, 3, 3), (4, 5), (2, 3, 4, 4))]
    traced = jax.make_jaxpr(jax.grad(loss, (0, 1)))(*inputs)
    assert {str(each.dtype) for each in traced.out_avals} == {"float32"}
    return re.findall(r":(\w+)\[[\d,]*\] = (?:dot_general|conv_general_dilated)", str(traced))


@pytest.mark.parametrize("order", [("bfloat16", None), (None, "bfloat16")])
def test_a_precision_holds_for_all_products_and_never_leaks(order):
    for precision in order:
        assert products(precision) == ["bf16" if precision else "f32"] * 5


def test_a_product_that_asks_for_the_highest_precision_keeps_it():
    assert sorted(products("bfloat16", exact="highest")) == ["bf16"] * 2 + ["f32"] * 3
