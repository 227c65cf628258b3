import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dalisuite.in_image.training.precision import arithmetic


@pytest.fixture
def on_a_gpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")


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
def test_a_precision_holds_for_all_products_and_never_leaks(on_a_gpu, order):
    for precision in order:
        assert products(precision) == ["bf16" if precision else "f32"] * 5


def test_a_product_that_asks_for_the_highest_precision_keeps_it(on_a_gpu):
    assert sorted(products("bfloat16", exact="highest")) == ["bf16"] * 2 + ["f32"] * 3


def test_a_dense_layers_gradient_stays_near_that_of_float32():
    def loss(dense, images, precision):
        with arithmetic(precision):
            return -jax.nn.log_softmax(jnp.tanh(images) @ dense)[:, 0].mean()

    random, gradient = np.random.default_rng(0), jax.jit(jax.grad(loss), static_argnums=2)
    inputs = 0.05 * random.standard_normal((999, 10), "f4"), random.standard_normal((32, 999), "f4")
    wide, narrow = (gradient(*inputs, precision) for precision in (None, "bfloat16"))
    assert 0 < np.linalg.norm(narrow - wide) < 0.02 * np.linalg.norm(wide)
